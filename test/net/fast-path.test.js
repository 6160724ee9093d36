import assert from 'node:assert/strict'
import crypto from 'node:crypto'
import { mkdtemp, rm } from 'node:fs/promises'
import { Socket } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { mock } from 'node:test'
import { createNode } from 'agent-reach'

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

  it('keeps data flowing through many windows, both ways at once', async () => {
    const inputs = Array.from({ length: 8 }, (_, lane) => new Uint8Array(3_000_000 + lane).fill(lane))
    assert.deepEqual(await Promise.all(inputs.map((input) => caller.call('echo', input))), inputs)
  })
})
