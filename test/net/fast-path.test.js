import assert from 'node:assert/strict'
import crypto from 'node:crypto'
import { mkdtemp, rm } from 'node:fs/promises'
import { Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { PassThrough } from 'node:stream'
import { mock } from 'node:test'
import { generateKeyPair } from '@libp2p/crypto/keys'
import { peerIdFromPrivateKey } from '@libp2p/peer-id'
import { byteStream, multiaddrConnectionPair } from '@libp2p/utils'
import { createNode } from 'agent-reach'
import { isAlone } from '../../dist/src/net/fast-path.js'
import { membersOnlyNoise } from '../../dist/src/net/membership.js'

const CALLS = 500

// These count work, not time. Each fails if libp2p moves a member that src/net/fast-path.ts relies on.
describe('the tuned path through libp2p', () => {
  let home, provider, caller

  before(async () => {
    home = await mkdtemp(join(tmpdir(), 'reach-'))
    provider = await createNode({ name: 'provider', home })
    provider.provide('echo', (input) => input)
    caller = await createNode({ name: 'caller', home })
    await caller.call('echo')
  })

  afterEach(() => mock.restoreAll())

  after(async () => {
    await Promise.all([caller.close(), provider.close()])
    await rm(home, { recursive: true })
  })

  async function callOneByOne(input) {
    for (let call = 0; call < CALLS; call++) assert.equal(await caller.call('echo', input), input)
  }

  for (const size of [100, 10_000]) {
    it(`makes about one socket write for each message of ${size} bytes`, async () => {
      const spies = ['_write', '_writev'].map((method) => mock.method(Socket.prototype, method))
      await callOneByOne('x'.repeat(size))
      const writes = spies.reduce((sum, spy) => sum + spy.mock.callCount(), 0)
      // Two messages a call. A window update for each, or a write for each piece, would make it four or more.
      assert.ok(writes >= 2 * CALLS && writes < 3.8 * CALLS, `${writes} writes for ${CALLS} calls`)
    })
  }

  it('reads messages without throwing an error for each', async () => {
    const thrown = mock.method(globalThis, 'RangeError')
    await callOneByOne('x')
    assert.ok(thrown.mock.callCount() < CALLS / 2, `${thrown.mock.callCount()} errors for ${CALLS} calls`)
  })

  it('shakes hands without decoding a key for each exchange', async () => {
    // Noise calls this through the module's object, so the spy sees its calls alone.
    const exchanges = mock.method(crypto, 'diffieHellman')
    const newcomer = await createNode({ name: 'newcomer', home })
    try {
      assert.equal(await newcomer.call('echo', 'x'), 'x')
      assert.equal(exchanges.mock.callCount(), 0)
    } finally {
      await newcomer.close()
    }
  })

  it('widens the window, so that a transfer waits for few round trips', async () => {
    const writes = mock.method(Socket.prototype, '_write')
    await caller.call('echo', new Uint8Array(16_000_000))
    // A yamux header alone, with Noise's length and tag. A window of 1 MiB would take over 100.
    const updates = writes.mock.calls.filter(({ arguments: [bytes] }) => bytes.length === 12 + 2 + 16).length
    assert.ok(updates >= 8 && updates < 50, `${updates} window updates`)
  })

  it('frees what it has written to a socket, and what it has read from one', async () => {
    const [writes, reads] = ['write', 'push'].map((method) => mock.method(Socket.prototype, method))
    await caller.call('echo', new Uint8Array(2_000_000))
    for (const spy of [writes, reads]) {
      const held = spy.mock.calls.reduce((sum, { arguments: [bytes] }) => sum + (bytes?.length ?? 0), 0)
      assert.ok(spy.mock.callCount() > 50 && held < 400_000, `${held} bytes of 4,000,000 are held`)
    }
  })

  it('calls a chunk alone only if no other frame shares its buffer', () => {
    const message = Buffer.alloc(60_000)
    const chunks = [message, message.subarray(12), message.subarray(13), message.subarray(12, -1)]
    assert.deepEqual(chunks.map(isAlone), [true, true, false, false])
  })

  it('holds no plain text while the connection beneath is full', async () => {
    const ends = multiaddrConnectionPair()
    for (const [at, end] of ends.entries())
      end.socket = new PassThrough().on('data', (bytes) => setImmediate(() => ends[1 - at].onData(bytes)))
    const noise = () => membersOnlyNoise({ credential: Buffer.of(1), admit: () => ({}) }, new Map(), false)
    const [near, far] = await Promise.all(
      ['secureOutbound', 'secureInbound'].map(async (side, at) => {
        const privateKey = await generateKeyPair('Ed25519')
        const upgrader = { getStreamMuxers: () => new Map() }
        const logger = { forComponent: () => ends[at].log }
        const encrypter = noise()({ privateKey, peerId: peerIdFromPrivateKey(privateKey), upgrader, logger })
        return (await encrypter[side](ends[at])).connection
      })
    )
    const reader = byteStream(far)
    const scratch = Buffer.alloc(2000)
    ends[0].onMuxerNeedsDrain()
    for (const fill of [1, 2]) assert.equal(near.send(scratch.fill(fill)), false)
    scratch.fill(0)
    ends[0].onMuxerDrain()
    const read = await reader.read({ bytes: 4000 })
    assert.deepEqual([read.get(0), read.get(3999)], [1, 2])
    for (const end of ends) end.abort(new Error('done'))
  })

  it('keeps data flowing through many windows, both ways at once', async () => {
    const inputs = Array.from({ length: 8 }, (_, lane) => new Uint8Array(3_000_000 + lane).fill(lane))
    assert.deepEqual(await Promise.all(inputs.map((input) => caller.call('echo', input))), inputs)
  })
})
