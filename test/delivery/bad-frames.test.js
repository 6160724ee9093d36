import assert from 'node:assert/strict'
import fc from 'fast-check'
import { failure } from '../../dist/src/protocol/failure.js'
import { ACCEPTED, ANSWER, CONFIRM, PIECE, RELEASE, REPLY, REQUEST, UPDATE } from '../../dist/src/protocol/envelopes.js'
import { ANSWERS_QUESTIONS, READS_UPDATES } from '../../dist/src/protocol/envelopes.js'
import { decodeFrame, encodeFrame } from '../../dist/src/protocol/frame-codec.js'
import { frameMessage, MessageReader } from '../../dist/src/protocol/framing.js'
import { encodeValue } from '../../dist/src/protocol/values.js'
import { junk } from '../protocol/arbitraries.js'
import { assertFailure, SECOND, startTeam, times } from './team.js'

const id = fc.nat(6)
const hex = fc.constantFrom('a'.repeat(32), 'b'.repeat(32))
const key = hex.map((digest) => `a-${digest}`)
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 })
const amount = fc.constantFrom(0, 1, 50, 5000, 2 ** 53 - 1)
const capability = fc.constantFrom('work', 'absent', '_schema', 'reach.status', '__proto__', '')
const body = fc.oneof(junk, fc.constantFrom(0, 20, 'text').map(encodeValue))
const run = fc.nat(1)
const place = fc.oneof(fc.nat(2), amount)
const session = fc.constantFrom('one', 'two')
const frameOf = (kind, fields = {}) => fc.record({ kind: fc.constant(kind), ...fields })
const failures = fc
  .tuple(
    fc.constantFrom('BUSY', 'UNREACHABLE', 'ODD'),
    fc.constantFrom('not-run', 'failed', 'unknown'),
    maybe(amount),
    maybe(junk)
  )
  .map(([code, outcome, retryAfterMs, details]) =>
    failure(code, outcome, 'odd', { retryAfterMs, details, keyFree: true })
  )
const hello = frameOf('hello', {
  incarnation: fc.constantFrom('0'.repeat(20), '1'.repeat(20)),
  link: fc.nat(1000),
  open: fc.array(fc.record({ id, session, key: maybe(key) }), { maxLength: 3 })
})

/** Mostly well formed and out of place, since those reach furthest. */
const frame = fc
  .oneof(
    {
      weight: 5,
      arbitrary: frameOf(REQUEST, {
        id,
        capability,
        body,
        timeLeftMs: amount,
        attempt: amount,
        flags: fc.oneof(fc.nat(15), fc.nat(255)),
        affinity: maybe(hex),
        key: maybe(key),
        fingerprint: hex,
        firstId: maybe(id)
      })
    },
    { weight: 3, arbitrary: frameOf(ANSWER, { id, body: fc.oneof(body, failures), load: amount }) },
    { weight: 4, arbitrary: frameOf(UPDATE, { id, body, run, index: place, isQuestion: fc.boolean() }) },
    frameOf(REPLY, { id, body: fc.oneof(body, failures), run, index: place }),
    frameOf('read', { id, run, count: place }),
    frameOf(RELEASE, { keys: fc.array(key) }),
    frameOf(ACCEPTED, { id, queued: fc.boolean(), load: amount }),
    frameOf(CONFIRM, { ids: fc.array(id) }),
    frameOf(PIECE, { totalBytes: amount, offset: amount, bytes: junk }),
    hello,
    frameOf('welcome', { session }),
    frameOf('manifest', { record: junk, leaseMs: amount }),
    ...['cancel', 'recall', 'watch', 'vacant', 'ask-key', 'has-key', 'ping', 'bye'].map((kind) =>
      frameOf(kind, { id, capability, key, slots: amount, held: fc.boolean(), expired: fc.boolean() })
    )
  )
  .map((value) => encodeFrame(value))
const damaged = fc
  .tuple(frame, fc.nat(), fc.jsonValue({ maxDepth: 1 }))
  .map(([fields, at, value]) => fields.with(at % fields.length, value))
const message = fc.array(fc.oneof({ weight: 5, arbitrary: frame }, damaged), { maxLength: 6 }).map(frameMessage)
const messages = fc.array(fc.oneof({ weight: 20, arbitrary: message }, junk), { minLength: 1, maxLength: 8 })
const deaf = { data() {}, drain() {}, closed() {} }

describe('a peer that sends nonsense', () => {
  it('fails only the one call of 20 that cannot be decoded', async () => {
    const marker = Buffer.from(encodeValue('spoil me'))
    const spoil = (bytes) => {
      const copy = Buffer.from(bytes)
      if (copy.includes(marker)) copy[copy.indexOf(marker)] = 0xc7
      return copy
    }
    const wrapNetwork = (network) => {
      const open = network.open.bind(network)
      network.open = async (...target) => {
        const channel = await open(...target)
        const send = channel.send.bind(channel)
        return Object.assign(channel, { send: (bytes) => send(spoil(bytes)) })
      }
      return network
    }
    const team = await startTeam({ caller: { wrapNetwork } })
    await team.provide(team.worker, 'echo', {}, ({ input }) => input)
    const inputs = times(20, Number).with(9, 'spoil me')
    const results = await team.run(
      Promise.all(inputs.map((input) => team.caller.node.call('echo', input).catch((error) => error)))
    )
    assertFailure(results[9], 'INVALID_INPUT', 'not-run', /cannot decode/)
    assert.deepEqual(results.toSpliced(9, 1), inputs.toSpliced(9, 1))
    assert.equal(await team.call('echo', 'next'), 'next')
    assert.deepEqual(team.seen('link.down'), [])
  })

  it("as a caller harms no other caller's work, and leaves no slot taken", async () => {
    const team = await startTeam()
    const options = { concurrency: 2, input: { type: 'number', maximum: 100 } }
    await team.provide(team.worker, 'work', options, async ({ ctx, input, machine, sleep }) => {
      void ctx.progress(input)
      void ctx.ask(input)
      await sleep(input)
      return machine.name
    })
    let network
    await team.start('faulty', { wrapNetwork: (own) => (network = own) })
    const property = fc.asyncProperty(hello, messages, fc.boolean(), async (greeting, nonsense, isClosed) => {
      const sound = Promise.all(
        [{}, { key: `${team.world.now}` }].map((options) => team.caller.node.call('work', 10, options))
      )
      const channel = await team.run(network.open(team.worker.node, 'link'))
      channel.listen(deaf)
      for (const bytes of [
        frameMessage([encodeFrame({ ...greeting, link: greeting.link + Math.ceil(10 * team.world.now) })]),
        ...nonsense
      ]) {
        channel.send(bytes)
        await team.world.advance(2)
      }
      if (isClosed) channel.close()
      assert.deepEqual(await team.run(sound, SECOND), ['worker1', 'worker1'])
    })
    await fc.assert(property, { seed: 1, numRuns: 200, endOnFailure: true })
    assert.ok(team.runs.some(({ ctx }) => ctx.caller.agent === 'faulty'))
    await team.run(team.worker.node.close(), 3 * SECOND)
  })

  it('as a reader, with false acks and replies, gets each update in order and frees its slot', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'work', { concurrency: 1 }, async ({ ctx }) => {
      for (let count = 0; count < 3; count++) await ctx.progress(count)
      await ctx.ask('?')
    })
    let network
    await team.start('faulty', { wrapNetwork: (own) => (network = own) })
    const lies = fc.oneof(
      frameOf('read', { count: fc.oneof(fc.nat(5), amount) }),
      frameOf(REPLY, { index: fc.nat(4), body: fc.oneof(body, failures) })
    )
    let link = 0
    const property = fc.asyncProperty(fc.array(lies, { maxLength: 6 }), async (frames) => {
      const channel = await team.run(network.open(team.worker.node, 'link'))
      const send = (value) => channel.send(frameMessage([encodeFrame(value)]))
      const reader = new MessageReader()
      const heard = []
      channel.listen({
        ...deaf,
        data: (bytes) =>
          heard.push(
            ...reader
              .read(bytes)
              .flat()
              .map((raw) => decodeFrame(raw))
          )
      })
      const updates = () => heard.filter(({ kind }) => kind === UPDATE)
      send({ kind: 'hello', incarnation: '0'.repeat(20), link: ++link, open: [] })
      const flags = READS_UPDATES | ANSWERS_QUESTIONS
      send({ kind: REQUEST, id: link, capability: 'work', body: encodeValue(0), timeLeftMs: 50, attempt: 1, flags })
      await team.run(() => updates().length > 0, SECOND)
      for (const lie of frames) send({ ...lie, id: link, run: updates()[0].run })
      await team.run(() => heard.some(({ kind }) => kind === ANSWER), SECOND)
      assert.deepEqual(
        updates().map(({ index }) => index),
        [0, 1, 2, 3]
      )
    })
    await fc.assert(property, { seed: 1, numRuns: 50, endOnFailure: true })
  })

  it('as a provider ends only its own calls, and those by their deadline', async () => {
    const property = fc.asyncProperty(messages, async (nonsense) => {
      const team = await startTeam()
      const channels = []
      const wrapNetwork = (network) => {
        const start = network.start.bind(network)
        const take = (channel) => {
          channels.push(channel)
          channel.listen(deaf)
          channel.send(frameMessage([encodeFrame({ kind: 'welcome', session: 'one' })]))
        }
        network.start = (listener) =>
          start({
            ...listener,
            channel: (protocol, channel) => (protocol === 'link' ? take(channel) : listener.channel(protocol, channel))
          })
        return network
      }
      await team.provideWork([team.worker, await team.start('faulty', { wrapNetwork })], { idempotent: true })
      const call = (index) =>
        team.caller.node
          .call('work', 30, {
            to: index % 2 ? 'worker1' : 'faulty',
            timeoutMs: 500,
            onProgress() {},
            onAsk: String,
            ...(index === 2 && { key: 'K' })
          })
          .catch((error) => error)
      const calls = Promise.all(times(6, call))
      await team.world.advance(20)
      for (const bytes of nonsense) {
        channels.at(-1).send(bytes)
        await team.world.advance(2)
      }
      const results = await team.run(calls, 500)
      assert.deepEqual(
        results.filter((_, index) => index % 2),
        times(3, () => 'worker1')
      )
      for (const error of results.filter((result) => result instanceof Error)) assert.equal(error.name, 'ReachError')
    })
    await fc.assert(property, { seed: 1, numRuns: 50, endOnFailure: true })
  })
})
