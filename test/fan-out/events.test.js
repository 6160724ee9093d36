import assert from 'node:assert/strict'
import { z } from 'zod'
import { assertFailure, errorOf, limits, MINUTE, never, SECOND, startTeam, times } from '../delivery/team.js'

const numbers = (count) => times(count, (number) => number)

describe('publish and subscribe', () => {
  let team
  let publisher
  beforeEach(async () => {
    const operator = { roles: ['operator'] }
    team = await startTeam({ workers: 3, caller: operator, worker: operator })
    publisher = team.caller.node
  })

  /** Returns the values heard, which `then` may take time over. */
  async function listen(machine, options = {}, then = () => {}) {
    const heard = []
    const { unsubscribe } = machine.node.subscribe('tick', options, (value, ctx) => {
      heard.push(value)
      return then(value, ctx)
    })
    await team.world.advance(200)
    return Object.defineProperty(heard, 'unsubscribe', { value: unsubscribe })
  }

  const pause = (machine, ms) => () => new Promise((resolve) => machine.clock.after(ms, resolve))
  const publishAll = (values) => values.forEach((value) => publisher.publish('tick', value))
  const countsOf = async ({ node }) => (await team.run(node.call('reach.status'))).events
  const dropped = (reason) =>
    team.seen('event.dropped').reduce((sum, drop) => sum + (drop.reason === reason ? drop.count : 0), 0)

  it('gives every subscription each value as sent, in order, with its publisher', async () => {
    const callers = new Set()
    const lists = [
      await listen(team.worker, {}, (_, ctx) => callers.add(`${ctx.event} ${ctx.caller.agent} ${ctx.caller.id}`)),
      await listen(team.worker),
      await listen(team.workers[1], { group: 'audit' })
    ]
    const values = [
      undefined,
      2n ** 70n,
      -0,
      new Uint8Array(200_000),
      ...times(2000, (n) => ({ n, pad: 'x'.repeat(200) }))
    ]
    publishAll(values)
    publisher.publish('other', 1)
    await team.world.advance(SECOND)
    for (const heard of lists) assert.deepEqual(heard, values)
    assert.deepEqual([...callers], [`tick caller ${publisher.id}`])
  })

  it('lets a node hear an event that it publishes right after subscribing', async () => {
    const heard = []
    publisher.subscribe('tick', (value) => heard.push(value))
    publisher.publish('tick', 1)
    await team.run(publisher.close())
    assert.deepEqual(heard, [1])
  })

  it('delivers what was published just before close, and refuses more', async () => {
    const heard = await listen(team.worker, {}, pause(team.worker, 100))
    publishAll(numbers(20))
    await team.run(publisher.close())
    assert.deepEqual(heard, numbers(20))
    assert.throws(() => publisher.publish('tick'), { code: 'CLOSED' })
    assert.throws(() => publisher.subscribe('tick', () => {}), { code: 'CLOSED' })
  })

  it('gives each event to one instance of a group, and more to the faster', async () => {
    const [fast, slow] = team.workers
    const atFast = await listen(fast, { group: 'mail' }, pause(fast, 10))
    const atSlow = await listen(slow, { group: 'mail' }, pause(slow, 200))
    publishAll(numbers(300))
    await team.world.advance(MINUTE)
    assert.deepEqual(
      [...atFast, ...atSlow].toSorted((a, b) => a - b),
      numbers(300)
    )
    assert.ok(atSlow.length > 0 && atSlow.length < 50, `the slow one took ${atSlow.length}`)
  })

  it('loses nothing when an instance of a group closes', async () => {
    const lists = []
    for (const worker of team.workers) lists.push(await listen(worker, { group: 'mail' }, pause(worker, 20)))
    publishAll(numbers(300))
    await team.run(() => lists[0].length > 3)
    await team.run(team.worker.node.close())
    await team.world.advance(10 * SECOND)
    assert.deepEqual(
      lists.flat().toSorted((a, b) => a - b),
      numbers(300)
    )
  })

  it('goes on with the rest of a group when an instance falls silent, and repeats nothing', async () => {
    const [cutOff, other] = team.workers
    const lists = [await listen(cutOff, { group: 'mail' }, never), await listen(other, { group: 'mail' })]
    publishAll(numbers(10))
    await team.run(() => lists[0].length === 1)
    team.world.partition([cutOff])
    await team.world.advance(MINUTE)
    publishAll(['later'])
    await team.world.advance(SECOND)
    const heard = lists.flat()
    assert.equal(new Set(heard).size, heard.length)
    assert.equal(lists[1].at(-1), 'later')
    assert.equal(lists[1].length + dropped('lost'), 11)
  })

  it('neither repeats nor skips an event when the connection breaks', async () => {
    const heard = await listen(team.worker, {}, pause(team.worker, 30))
    publishAll(numbers(60))
    for (const count of [5, 20, 40]) {
      await team.run(() => heard.length >= count)
      team.world.reset(team.caller, team.worker)
    }
    await team.world.advance(5 * SECOND)
    assert.deepEqual(heard, numbers(60))
  })

  it("drops only a stuck subscriber's events when its queue is full, and counts them", async () => {
    await listen(team.worker, {}, never)
    const heard = await listen(team.workers[1])
    const value = new Uint8Array(limits.eventQueueBytes / 8)
    for (let count = 1; count <= 12; count++) {
      publisher.publish('tick', value)
      await team.run(() => heard.length === count)
    }
    await team.world.advance(100)
    // One is with the stuck handler, and seven fit in its queue.
    assert.deepEqual(await countsOf(team.caller), {
      published: 12,
      pending: 8,
      handled: 0,
      dropped: { full: 4, lost: 0, refused: 0, failed: 0 }
    })
    assert.equal(dropped('full'), 4)
  })

  it('counts what a crashed subscriber misses', async () => {
    await listen(team.worker)
    team.worker.crash()
    publishAll(numbers(50))
    await team.world.advance(20 * SECOND)
    const { pending, dropped: counted } = await countsOf(team.caller)
    assert.deepEqual([pending, counted.lost, dropped('lost')], [0, 50, 50])
  })

  it('counts what the schema refuses and what the handler fails on, and goes on', async () => {
    const schema = z.string().transform(async (text) => text.toUpperCase())
    const heard = await listen(team.worker, { schema, group: 'mail' }, (text) => {
      if (text === 'THROW') throw new Error('No thanks')
      return text === 'REJECT' ? Promise.reject(new Error('No thanks')) : undefined
    })
    publishAll(['a', 1, 'throw', 'reject', 'b'])
    await team.world.advance(SECOND)
    assert.deepEqual(heard, ['A', 'THROW', 'REJECT', 'B'])
    const { handled, dropped: counted } = await countsOf(team.worker)
    assert.deepEqual([handled, counted], [2, { full: 0, lost: 0, refused: 1, failed: 2 }])
    const { event, group, message } = team.seen('event.dropped').find(({ reason }) => reason === 'failed')
    assert.deepEqual([event, group, message], ['tick', 'mail', 'No thanks'])
  })

  it('stops at once on unsubscribe, even within a batch', async () => {
    let signal
    const heard = await listen(team.worker, {}, (value, ctx) => {
      signal = ctx.signal
      if (value === 2) heard.unsubscribe()
    })
    publishAll(numbers(10))
    await team.world.advance(5 * SECOND)
    assert.deepEqual([heard, signal.aborted, dropped('lost')], [[0, 1, 2], true, 7])
    assert.deepEqual(await team.run(publisher.findEvents()), [])
  })

  it("does not make one publisher wait for another's backlog", async () => {
    const heard = await listen(team.worker, {}, pause(team.worker, 50))
    publishAll(numbers(1000))
    await team.run(() => heard.length > 0)
    team.workers[1].node.publish('tick', 'urgent')
    await team.run(() => heard.includes('urgent'))
    assert.ok(heard.length < 30, `it came as number ${heard.length}`)
  })

  it('lists events with their schemas, apart from capabilities', async () => {
    const schema = { type: 'integer', description: 'long enough to be fetched '.repeat(100) }
    const tick = publisher.declareEvent('tick', { description: 'The clock moved', schema })
    await listen(team.worker, { group: 'mail' })
    await listen(team.workers[1])
    const who = ({ node }) => ({ agent: node.name, id: node.id })
    const viewer = team.workers[2].node
    assert.deepEqual(await team.run(viewer.findEvents('clock')), [
      {
        name: 'tick',
        description: 'The clock moved',
        schema,
        publishers: [who(team.caller)],
        subscribers: [{ ...who(team.worker), group: 'mail' }, who(team.workers[1])]
      }
    ])
    assert.deepEqual(await team.run(viewer.findEvents('mail')), [])
    assert.deepEqual(await team.run(viewer.find()), [])
    assert.deepEqual((await team.run(errorOf(viewer.call('tick')))).details, { constraint: 'capability', nearest: [] })
    await team.fails(viewer.call('_shares/tick/mail'), 'INVALID_OPTION', 'not-run')

    assert.throws(() => tick.publish('noon'), { code: 'INVALID_INPUT', message: /"tick".*must be integer/ })
    tick.withdraw()
    publisher.publish('tick', 'noon')
    assert.deepEqual((await team.run(publisher.findEvents()))[0].publishers, [])
  })

  it('refuses wrong names, options and values at once', () => {
    const handler = () => {}
    publisher.subscribe('tick', { group: 'mail' }, handler)
    publisher.declareEvent('slow', { schema: z.any().refine(async () => true) })
    const mistakes = [
      [() => publisher.publish('tick.*'), 'INVALID_OPTION', /not an event name/],
      [() => publisher.publish('reach.up'), 'INVALID_OPTION', /not an event name/],
      [() => publisher.publish('tick', { at: new Date() }), 'INVALID_INPUT', /value\.at is of type Date/],
      [() => publisher.publish('tick', new Uint8Array(limits.payloadBytes - 8)), 'TOO_LARGE', /16 MiB/],
      [() => publisher.publish('slow'), 'INVALID_OPTION', /asynchronous/],
      [() => publisher.subscribe(7, handler), 'INVALID_OPTION', /not an event name/],
      [() => publisher.subscribe('tick'), 'INVALID_OPTION', /needs a handler/],
      [() => publisher.subscribe('tick', handler, {}), 'INVALID_OPTION', /options come before/],
      [() => publisher.subscribe('tick', { grup: 'a' }, handler), 'INVALID_OPTION', /Did you mean "group"/],
      [() => publisher.subscribe('tick', { group: 'a/b' }, handler), 'INVALID_OPTION', /options\.group/],
      [() => publisher.subscribe('tick', { group: 'mail' }, handler), 'INVALID_OPTION', /already/],
      [() => publisher.subscribe('tick', { schema: { type: 'nope' } }, handler), 'INVALID_OPTION', /unsound schema/],
      [() => publisher.declareEvent('slow'), 'INVALID_OPTION', /declared already/]
    ]
    for (const [act, code, message] of mistakes)
      assert.throws(act, (error) => Boolean(assertFailure(error, code, 'not-run', message)))
  })
})
