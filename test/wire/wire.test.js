/** A client that knows only docs/wire.md, against real nodes. If a change breaks this, that page must change too. */
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { createInvite, createTeam, revoke, rotateKey } from 'agent-reach/admin'
import { eventually, finds, RealTeam } from '../helpers/real-team.js'
import { join } from './client.js'
import { digest, openTeamRecord, pack, sha256 } from './identity.js'

describe('a node written from docs/wire.md', () => {
  const large = randomBytes(3 * 1024 * 1024)
  let team, home, real, leaf, link, inviteOf

  const realManifest = async () => (await leaf.meet()).manifests.find(({ id }) => id === real.id)

  before(async () => {
    ;({ home } = team = new RealTeam())
    await createTeam('acme', { home })
    // So that every seal has a successor.
    await rotateKey({ home, force: true })
    real = await team.create({ name: 'real' })
    real.provide('whoami', (input, ctx) => [input, ctx.caller.agent, ctx.caller.id])
    inviteOf = (agent) => createInvite(agent, { home, bootstrap: real.addresses })
    leaf = await join(await inviteOf('leaf'), { echo: (input) => input, fail: () => assert.fail('out of ink') })
    team.later(leaf.stop)
    await eventually(() => finds(real, 'whoami'))
    const { manifests } = await leaf.meet()
    link = await leaf.linkTo(manifests.find(({ offers }) => offers.some(({ name }) => name === 'whoami')))
  })
  after(() => team.remove())

  it('joins with an invite, finds a provider, and calls it under its own name', async () => {
    assert.deepEqual(await link.call('whoami', { n: 1 }), [{ n: 1 }, 'leaf', leaf.id])
    await assert.rejects(link.call('absent'), { code: 'NO_PROVIDER', outcome: 'not-run' })
  })

  it('works out the same hashes of the catalog', async () => {
    const { ask, manifests } = await leaf.meet()
    const buckets = Buffer.alloc(4 * 128)
    let hash = 0
    for (const { id, version } of manifests) {
      const [sequence, incarnation, beat, , suspected] = version
      const [a, b, c] = Buffer.from(id).toReversed()
      const at = 4 * ((31 * a + 7 * b + c) % 128)
      const h = sha256(`${id} ${sequence} ${incarnation}`).readInt32BE()
      const entry = Math.imul(h | 1, 4 * beat + 2 * suspected + 1) >> 1
      buckets.writeInt32BE(buckets.readInt32BE(at) ^ entry, at)
      hash ^= entry
    }
    assert.deepEqual((await ask({ kind: 'summary', hash: ~hash }, 'buckets')).at(-1).hashes, buckets)
    await ask({ kind: 'summary', hash }, 'level')
  })

  it('is listed, and answers calls, failures, large bodies and keys', async () => {
    assert.deepEqual(await real.call('echo', { text: '你好', date: 2 ** 40 }), { text: '你好', date: 2 ** 40 })
    assert.ok(large.equals(await real.call('echo', large)))
    await assert.rejects(real.call('fail'), { code: 'HANDLER_FAILED', outcome: 'failed', message: 'out of ink' })
    await assert.rejects(real.call('echo', 1, { key: 'k' }), { code: 'NO_DISK', outcome: 'not-run' })
    await assert.rejects((await real.send('echo', 1)).result(), { code: 'NO_DISK', outcome: 'not-run' })
  })

  it('is reached by a member that it never dialled, whose invite has limits', async () => {
    const invite = await createInvite('limited', { home, call: ['echo'], bootstrap: real.addresses })
    const limited = await team.create({ invite, home: `${home}-elsewhere` })
    assert.equal(await limited.call('echo', 7), 7)
  })

  it('reads escaped values', async () => {
    const odd = { constructor: [-0, -(2n ** 70n), 5n], '\ud800': '\ufeffa' }
    real.provide('odd', () => odd)
    assert.deepEqual(await link.call('odd'), odd)
  })

  it('reads more than a window of updates, and answers a question', async () => {
    real.provide('chat', async (_, ctx) => {
      for (let count = 0; count < 3; count++) await ctx.progress('x'.repeat(600_000))
      return ctx.ask('name?')
    })
    const lengths = []
    assert.equal(await link.call('chat', null, { onUpdate: (text) => lengths.push(text.length) }), 4)
    assert.deepEqual(lengths, [600_000, 600_000, 600_000, 5])
  })

  it("shares a key with one of the library's instances of its agent", async () => {
    let runs = 0
    real.provide('count', () => ++runs)
    const sibling = await team.create({ name: 'leaf' })
    assert.equal(await sibling.call('count', { b: 2, a: 1 }, { key: 'order-7' }), 1)
    const key = `a-${digest('"order-7"')}.${digest('count').slice(0, 24)}`
    const fingerprint = digest(pack([1, Object.entries({ a: 1, b: 2 })]))
    assert.equal(await link.call('count', { a: 1, b: 2 }, { later: [null, key, fingerprint] }), 1)
    await assert.rejects(link.call('count', 0, { later: [null, key, digest(pack(0))] }), { code: 'KEY_CONFLICT' })
  })

  it('sends a task, and is told its outcome again under the same id', async () => {
    let runs = 0
    real.provide('build', () => ++runs)
    const task = [...Array(7).fill(null), randomBytes(16).toString('hex')]
    const { incarnation } = await realManifest()
    assert.equal(await link.call('build', null, { later: task }), 1)
    assert.equal(await link.call('build', null, { later: [...task, incarnation] }), 1)
  })

  it('delivers events to a subscription that it has read in a manifest', async () => {
    const heard = []
    real.subscribe('paid', (value) => heard.push(value))
    await real.findEvents()
    const [{ name }] = (await realManifest()).events
    const batch = [pack('a'), pack('b')].flatMap((body) => [Buffer.of(0, 0, 0, body.length), body])
    assert.match(name, /^_subscribes\/paid\//)
    assert.equal(await link.call(name, Buffer.concat(batch)), 2)
    assert.deepEqual(heard, ['a', 'b'])
  })

  it('sees a suspicion refuted with the first beat', async () => {
    const { anchor, version } = await realManifest()
    const suspicion = { kind: 'versions', buckets: [], versions: [[real.id, version.with(4, true)]], last: true }
    await (await leaf.meet()).ask(suspicion, 'want')
    const [, , beat, proof, suspected] = (await realManifest()).version
    assert.deepEqual([beat, digest(proof), suspected], [1, anchor, false])
  })

  it('resumes running work on a new link, and is told that a lost request did not run', async () => {
    let finish
    real.provide('slow', () => new Promise((resolve) => (finish = resolve)))
    const running = link.call('slow')
    const lost = assert.rejects(link.call('slow', null, { isLost: true }), { code: 'UNREACHABLE', outcome: 'not-run' })
    await eventually(() => finish)
    await link.reconnect()
    await lost
    finish('done')
    assert.equal(await running, 'done')
  })

  it("checks the team's records, and is refused once it is revoked", async () => {
    const outcast = await join(await inviteOf('outcast'))
    team.later(outcast.stop)
    await revoke('outcast', { home })
    await assert.rejects(outcast.meet(), /refused: revoked/)

    const { ask, first } = await leaf.meet()
    const told = await ask({ kind: 'team-held', marks: Buffer.alloc(0) }, 'team-records')
    const records = told.at(-1).records.map(openTeamRecord)
    const revocation = records.find(({ kind }) => kind === 'revoked-agent')
    assert.deepEqual([revocation.team, revocation.name], [real.team.id, digest(`${real.team.id}/outcast`)])
    const marks = records.map(({ mark }) => mark).toSorted()
    assert.deepEqual(first[0], { kind: 'team-summary', hash: digest(marks.join('')) })
  })
})
