/** Each fault, seen from the Network port: it must reach gossip, the DHT and channels alike. */
import assert from 'node:assert/strict'
import { createLibp2pNetwork } from '../../dist/src/net/libp2p-network.js'
import { gateNetwork } from '../../dist/src/testing/real/gated-ports.js'
import { MachineSockets } from '../../dist/src/testing/real/machine-sockets.js'
import { ProcessClock } from '../../dist/src/testing/real/process-clock.js'
import { Switchboard } from '../../dist/src/testing/real/switchboard.js'
import { OPEN_WIRE } from '../../dist/src/testing/wires.js'
import { createGate } from '../../dist/src/trust/credentials.js'
import { createRealKit } from '../ports/kits.js'
import { member } from '../trust/members.js'

const MiB = 1024 * 1024

describe('the faults under Noise', () => {
  const kit = createRealKit()
  let board, ada, bo, channel

  async function join(name) {
    const self = member(name)
    const port = await board.openPort()
    board.names.set(port.address, name)
    const clock = new ProcessClock()
    const traffic = { sentBytes: 0, receivedBytes: 0, dials: 0 }
    const sockets = new MachineSockets({ name, port, board, traffic, jitter: Math.random }, clock)
    const options = { ...self.principal, seed: self.seed, gate: createGate(self, clock), sockets }
    const network = gateNetwork(createLibp2pNetwork({ ...options, listen: [port.address], announce: [] }, clock), clock)
    const node = { id: self.principal.id, addresses: [port.address], network, clock, sockets, heard: [], chunks: [] }
    node.listener = { data: (chunk) => node.chunks.push(chunk), drain() {}, closed: () => (node.isCutOff = true) }
    node.received = () => Buffer.concat(node.chunks)
    node.held = () => [...sockets.open].reduce((sum, { inlet }) => sum + inlet.heldBytes, 0)
    node.crash = () => {
      clock.kill()
      sockets.kill()
      return network.end()
    }
    kit.later(node.crash)
    await network.start({
      channel: (_protocol, inbound) => (node.inbound = inbound).listen(node.listener),
      gossip: (message) => node.heard.push(Buffer.from(message).toString()) > 0
    })
    return node
  }

  /** Changes the wire from ada to bo, and with `both` the way back too. */
  function rewire(change, { both = false } = {}) {
    board.rewire((from) => (from === 'ada' || (both && from === 'bo') ? { ...OPEN_WIRE, ...change } : OPEN_WIRE))
    for (const { sockets } of [ada, bo]) sockets.review()
  }

  /** This always asks a peer, and bo is the only one. */
  const lookUp = async () => (await ada.network.findPeer(bo.id)).length > 0

  /** By kind: sends something from ada, and resolves once bo has had it. */
  const messages = {
    async gossip(text = 'news') {
      ada.network.gossip(Buffer.from(text))
      await kit.run(() => bo.heard.includes(text))
    },
    async channel(text = 'news') {
      channel.send(Buffer.from(text))
      await kit.run(() => bo.received().includes(text))
    },
    dht: async () => assert.ok(await lookUp())
  }

  beforeEach(async () => {
    board = new Switchboard()
    kit.later(() => board.close())
    ada = await join('ada')
    bo = await join('bo')
    channel = await ada.network.open(bo, 'link')
    channel.listen(ada.listener)
    let probes = 0
    await kit.run(() => bo.heard.length > 0 || ada.network.gossip(Buffer.from(`probe ${++probes}`)))
    while (!(await lookUp())) await new Promise(setImmediate)
  })

  afterEach(() => kit.tidy())

  const silences = {
    'a silent partition': [() => rewire({ state: 'silent' }, { both: true }), () => rewire({})],
    'a block': [() => rewire({ state: 'silent' }), () => rewire({})],
    'a long latency': [() => rewire({ latencyMs: 3_600_000 }), () => rewire({})],
    'a tight cap': [() => rewire({ bytesPerSecond: 1 }), () => rewire({})],
    'a freeze': [() => bo.clock.freeze(), () => [bo.clock.thaw(), bo.sockets.review()]]
  }
  for (const [fault, [begin, end]] of Object.entries(silences)) {
    it(`holds up gossip, the DHT, channels and new dials for the length of ${fault}`, async () => {
      begin()
      const arrived = []
      const sent = []
      for (const [kind, send] of Object.entries(messages)) {
        const before = bo.held()
        sent.push(send().then(() => arrived.push(kind)))
        await kit.run(() => bo.held() > before)
      }
      sent.push(ada.network.open(bo, 'catalog', { fresh: true }).then(() => arrived.push('dial')))
      // A whole handshake between two other nodes gives them time to slip through.
      await (await join('cy')).network.open(await join('di'), 'link')
      assert.deepEqual([arrived, bo.heard.includes('news'), bo.chunks], [[], false, []])
      end()
      await Promise.all(sent)
      assert.ok(!ada.isCutOff && !bo.isCutOff)
    })
  }

  const breaks = {
    'a partition with resets': () => rewire({ state: 'reset' }, { both: true }),
    'a crash': () => bo.crash()
  }
  for (const [fault, begin] of Object.entries(breaks)) {
    it(`ends channels, and fails gossip, the DHT and new dials, after ${fault}`, async () => {
      await begin()
      await kit.run(() => ada.isCutOff)
      ada.network.gossip(Buffer.from('news'))
      assert.equal(await lookUp(), false)
      await assert.rejects(ada.network.open(bo, 'link'), { reason: 'absent' })
      assert.ok(!bo.heard.includes('news'))
    })
  }

  it('leaves the other direction of a block open', async () => {
    rewire({ state: 'silent' })
    bo.network.gossip(Buffer.from('back'))
    bo.inbound.send(Buffer.from('back'))
    await kit.run(() => ada.heard.includes('back') && ada.received().includes('back'))
  })

  it('hides a crash behind a silent wire until it opens', async () => {
    rewire({ state: 'silent' })
    await ada.crash()
    await kit.run(() => [...bo.sockets.open].every(({ raw }) => raw.destroyed))
    assert.ok(bo.sockets.open.size > 0 && !bo.isCutOff)
    rewire({})
    await kit.run(() => bo.isCutOff)
  })

  it('holds a bounded amount behind a silent wire, makes the sender wait, and loses none of it', async () => {
    rewire({ state: 'silent' })
    const sent = Array.from({ length: 24 }, (_, index) => Buffer.alloc(MiB, index))
    assert.equal(sent.map((bytes) => channel.send(bytes)).at(-1), false)
    await kit.run(() => [...bo.sockets.open].some(({ raw }) => raw.isPaused()))
    assert.ok(bo.held() < 2 * MiB)
    rewire({})
    await kit.run(() => bo.chunks.reduce((sum, { length }) => sum + length, 0) === sent.length * MiB)
    assert.ok(bo.received().equals(Buffer.concat(sent)))
  })

  it('keeps bytes in order through latency, jitter and a cap', async () => {
    rewire({ latencyMs: 2, jitterMs: 20, bytesPerSecond: 200_000 }, { both: true })
    const words = Array.from({ length: 200 }, (_, index) => `${index} `)
    for (const word of words) {
      channel.send(Buffer.from(word))
      await new Promise(setImmediate)
    }
    await Promise.all([messages.channel('end'), messages.gossip(), messages.dht()])
    assert.equal(bo.received().toString(), `${words.join('')}end`)
  })

  it('dials no address outside the network', async () => {
    board.names.delete(bo.addresses[0])
    await assert.rejects(ada.network.open(bo, 'link', { fresh: true }), { reason: 'absent' })
  })
})
