import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import fc from 'fast-check'
import satisfies from 'semver/functions/satisfies.js'
import { errorOf, MINUTE, SECOND, times } from '../delivery/team.js'
import { startFleet } from './fleet.js'

describe('matching', () => {
  const workers = [
    { version: '1.2.0', settings: { tags: { region: 'eu' } } },
    { version: '1.10.0', settings: { tags: { region: 'us', gpu: 'yes' } } },
    { version: '2.0.0', settings: { tags: { region: 'us' } }, tags: { region: 'eu' }, aliases: ['job'] },
    {}
  ]
  let team
  before(async () => (team = await startFleet(workers)))

  it('gives call, callAll, send and notify to those that match, and to no other', async () => {
    const options = fc.record(
      {
        version: fc.constantFrom('^1', '>=1.3', '2.x', '*', '~1.2.0 || 2', '3'),
        tags: fc.constantFrom({ region: 'eu' }, { region: 'us', gpu: 'yes' }, { constructor: 'x' }, {})
      },
      { requiredKeys: [] }
    )
    const { node } = team.caller
    const property = fc.asyncProperty(options, async ({ version, tags }) => {
      const fits = (worker) =>
        (!version || satisfies(worker.version, version)) &&
        Object.entries(tags ?? {}).every(
          ([name, value]) => ({ ...worker.settings?.tags, ...worker.tags })[name] === value
        )
      const expected = workers.flatMap((worker, number) => (fits(worker) ? [number] : []))
      const given = { version, tags, timeoutMs: 200 }
      team.runs.length = 0
      node.notify('work', 0, given)
      const sending = node.send('work', 0, given).then((task) => task.result())
      const [all, ...ends] = await team.run(
        Promise.allSettled([node.callAll('work', 0, given), node.call('work', 0, given), sending])
      )
      await team.world.advance(10)
      assert.equal(team.runs.length, expected.length && expected.length + 3)
      assert.deepEqual([...new Set(team.runs.map(({ machine }) => machine.number))].toSorted(), expected)
      if (expected.length === 0) for (const { reason } of [all, ...ends]) assert.equal(reason.code, 'NO_PROVIDER')
    })
    await fc.assert(property, { seed: 5, numRuns: 25 })
  })

  it('matches under an alias', async () => {
    assert.equal(await team.call('job', 0, { version: '2' }), 2)
  })

  for (const [options, constraint, message] of [
    [{ to: 'w9' }, 'to', /No instance of "w9"/],
    [{ version: '^3' }, 'version', /`version`: "w0" is version 1.2.0, and the call needs "\^3"; .*and 1 more/],
    [{ to: 'w3', version: '*' }, 'version', /"w3" declares no version/],
    [{ version: '^2', tags: { gpu: 'yes' } }, 'tags', /`tags`: "w2" has no tag "gpu", and the call needs "gpu=yes"\./],
    [{ to: 'w0', tags: { region: 'us' } }, 'tags', /"w0" has the tag "region=eu"/]
  ]) {
    it(`names what ruled out the last candidate for ${JSON.stringify(options)}`, async () => {
      const error = await team.fails(team.caller.node.call('work', 0, options), 'NO_PROVIDER', 'not-run', message)
      assert.equal(error.details.constraint, constraint)
    })
  }

  it('refuses options that make no sense', async () => {
    for (const [options, message] of [
      [{ version: 'newest' }, /version: expected a range/],
      [{ version: ' ' }, /version/],
      [{ tags: { gpu: true } }, /tags\.gpu/],
      [{ minSuccessRate: 90 }, /minSuccessRate/],
      [{ prefer: 'good' }, /prefer/],
      [{ fallback: ['reach.status'] }, /fallback\[0\]: expected the name/],
      [{ fallback: times(9, (index) => `f${index}`) }, /fallback/]
    ]) {
      await team.fails(team.caller.node.call('work', 0, options), 'INVALID_OPTION', 'not-run', message)
    }
  })

  it("keeps a task's options through a restart, and lets other tasks by", async () => {
    const team = await startFleet([{ version: '1.0.0' }])
    const send = (options) => team.caller.node.send('work', 0, options)
    const { id } = await team.run(send({ version: '^2' }))
    await team.caller.restart()
    assert.equal(await team.run(send().then((task) => task.result())), 0)
    await team.world.advance(10 * SECOND)
    assert.equal(team.runs.length, 1)
    team.workers[0].handle.update({ version: '2.1.0' })
    assert.equal(await team.run(team.caller.node.task(id).result()), 0)
  })

  it('holds a provider to `minSuccessRate`, until its failures have faded', async () => {
    const team = await startFleet([{ isBroken: true }])
    await team.shares(2)
    team.workers[0].isBroken = false
    const strict = { minSuccessRate: 0.9 }
    const error = await team.fails(team.caller.node.call('work', 0, strict), 'NO_PROVIDER', 'not-run', /under 90%/)
    assert.equal(error.details.constraint, 'minSuccessRate')
    assert.equal(await team.call('work', 0, { ...strict, waitForProvider: true }), 0)
    await team.world.advance(2 * 60 * SECOND)
    assert.equal(await team.call('work', 0, { minSuccessRate: 1 }), 0)
  })

  it("repeats a key's result after its holder has ceased to match, at a replica too", async () => {
    const team = await startFleet([{ version: '1.0.0' }, { version: '1.0.0' }])
    const options = { key: 'k', version: '^1' }
    const holder = await team.call('work', 0, options)
    team.workers[holder].handle.update({ version: '2.0.0' })
    await team.world.advance(SECOND)
    const replica = await team.start('replica', { agent: 'caller' })
    const task = await team.run(replica.node.send('work', 0, options))
    assert.equal(await team.run(task.result()), holder)
    for (const { node } of [team.caller, replica]) assert.equal(await team.run(node.call('work', 0, options)), holder)
    assert.equal(team.runs.length, 1)
  })
})

describe('a rollout', () => {
  const takes = (type) => ({ input: { type } })
  let team
  before(async () => {
    const newest = { version: '1.10.0', ...takes(['number', 'string', 'null']) }
    team = await startFleet([takes('number'), { version: '1.2.0', ...takes(['number', 'null']) }, newest])
  })

  it('takes input that an old version refuses to a newer one, with no attempt used', async () => {
    const { node } = team.caller
    const ways = times(8, (index) => [
      node.call('work', 'new', { attempts: 1 }),
      node.call('work', 'new', { key: `c${index}` }),
      node.send('work', 'new', { attempts: 1 }).then((task) => task.result()),
      node.send('work', 'new', { key: `t${index}` }).then((task) => task.result())
    ])
    assert.deepEqual(await team.run(Promise.all(ways.flat())), Array(32).fill(2))
    assert.equal(team.runs.length, 32)
    assert.ok(team.seen('job.refused').length > 16)
  })

  it('gives the refusal when no newer one takes it, or may', async () => {
    const { node } = team.caller
    for (const [input, options] of [[true], ['new', { version: '<1.5' }], ['new', { to: 'w0' }]]) {
      await team.fails(node.call('work', input, options), 'INVALID_INPUT', 'not-run')
    }
  })

  it('leaves work with an affinity key at its instance', async () => {
    const affinities = times(12, (index) => ({ affinity: `a${index}` }))
    const reach = (input) =>
      team.run(Promise.all(affinities.map((options) => team.caller.node.call('work', input, options).catch(() => -1))))
    const places = await reach(1)
    assert.ok(places.includes(0))
    assert.deepEqual(
      await reach('new'),
      places.map((place) => (place === 2 ? 2 : -1))
    )
  })
})

describe('fallback', () => {
  const fallback = ['absent', 'spare']
  const start = (first = {}, spare = {}) => startFleet([first, { name: 'spare', ...spare }])

  it('is not used while the first is well, however busy', async () => {
    const team = await start({ concurrency: 1, ms: 2 * SECOND })
    assert.deepEqual(await team.callAll(3, 'work', 0, { fallback }), [0, 0, 0])
  })

  it('is used at once when the first is absent, unready, of another version, or dead', async () => {
    const team = await start({ version: '1.0.0' }, { concurrency: 1, ms: 10 })
    const { node } = team.caller
    const [first] = team.workers
    const fallsBack = async (capability, options) => {
      const given = { fallback, ...options }
      const ways = [
        ...times(3, () => node.call(capability, 0, given)),
        node.send(capability, 0, given).then((task) => task.result()),
        node.callAll(capability, 0, given).then(([{ result }]) => result)
      ]
      assert.deepEqual(await team.run(Promise.all(ways), 100), [1, 1, 1, 1, 1])
    }
    await fallsBack('nothing')
    await fallsBack('work', { version: '2' })
    first.handle.setReady(false)
    await team.world.advance(SECOND)
    await fallsBack('work')
    first.handle.setReady(true)
    await team.world.advance(SECOND)
    assert.equal(await team.call('work', 0, { fallback }), 0)
    first.crash()
    await team.world.advance(100)
    assert.equal(await team.run(node.call('work', 0, { fallback }), 100), 1)
    await fallsBack('work')
  })

  it("is used while the first's breaker is open, and left once a probe succeeds", async () => {
    const team = await start({ idempotent: true, isBroken: true }, { idempotent: true, ms: 20 })
    const [failing] = await team.shares(200, { fallback })
    assert.ok(failing < 0.06, `${failing}`)
    assert.equal(team.seen('call.ended').filter(({ ok }) => !ok).length, 2)
    team.workers[0].isBroken = false
    await team.shares(250, { fallback })
    assert.deepEqual(await team.shares(10, { fallback }), [1, 0])
  })

  it('is used when the first asks for a long pause', async () => {
    const limited = new ReachError('BUSY', '429', { outcome: 'not-run', retryAfterMs: 10 * MINUTE })
    const team = await start({ handler: () => Promise.reject(limited) })
    assert.equal(await team.run(team.caller.node.call('work', 0, { fallback }), 100), 1)
  })

  it('never takes work that may have run, nor a provider that the tags rule out', async () => {
    const team = await start({ ms: MINUTE })
    const calling = errorOf(team.caller.node.call('work', 0, { fallback }))
    await team.started()
    team.workers[0].crash()
    assert.equal((await team.run(calling)).outcome, 'unknown')
    const message = /No fallback could take it: "absent" \(nobody provides it\); "spare" \("w1" has no tag "a"/
    await team.fails(
      team.caller.node.call('none', 0, { fallback, tags: { a: 'b' } }),
      'NO_PROVIDER',
      'not-run',
      message
    )
    assert.equal(team.runs.length, 1)
  })

  it("repeats a key's result from the fallback once the first is back, at a replica too", async () => {
    const team = await start({ ready: false })
    const options = { fallback, key: 'k' }
    assert.equal(await team.call('work', 0, options), 1)
    team.workers[0].handle.setReady(true)
    await team.world.advance(SECOND)
    const replica = await team.start('replica', { agent: 'caller' })
    for (const { node } of [team.caller, replica]) assert.equal(await team.run(node.call('work', 0, options)), 1)
    assert.equal(team.runs.length, 1)
  })

  it('does not move a key or an affinity for what one node has seen', async () => {
    const team = await start({ isBroken: true })
    await team.shares(5)
    team.workers[0].isBroken = false
    const calls = [{ key: 'k' }, { affinity: 'a' }].map((tie) => team.caller.node.call('work', 0, { fallback, ...tie }))
    assert.deepEqual(await team.run(Promise.all(calls)), [0, 0])
  })
})
