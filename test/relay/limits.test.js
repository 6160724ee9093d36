import assert from 'node:assert/strict'
import { addPartner, createCard } from 'agent-reach/admin'
import { circuitCarrier } from '../../dist/src/net/circuits.js'
import { createLibp2pNetwork } from '../../dist/src/net/libp2p-network.js'
import { HOP, PROTOCOLS, STOP } from '../../dist/src/net/protocols.js'
import { socketOf } from '../../dist/src/net/stream-socket.js'
import { frameMessage } from '../../dist/src/protocol/framing.js'
import { limits } from '../../dist/src/protocol/limits.js'
import { parseInvite } from '../../dist/src/trust/invites.js'
import { eventually, LOOPBACK } from '../helpers/real-team.js'
import { HiddenTeam } from './hidden-team.js'

describe("a relay's limits", () => {
  const usual = structuredClone({ relay: limits.relay, partner: limits.partner })
  let team, globex, relay, service, place, a, b, c, p, q, held

  async function peerOf(side, name) {
    const network = await side.network(await side.rogue(name))
    await network.libp2p.handle(STOP, (stream) => void socketOf(stream).resume(), { force: true })
    return network
  }

  /** Resolves with the channel, or with nothing if the relay closes it. */
  async function reserve(network) {
    const channel = await network.open(place, 'relay')
    held.push(() => channel.close())
    return new Promise((resolve) => {
      let heard = ''
      const data = (chunk) => (heard += Buffer.from(chunk)).includes('reserved') && resolve(channel)
      channel.listen({ data, drain() {}, closed: resolve })
      channel.send(frameMessage({ kind: 'ping' }))
    })
  }

  async function circuit(from, to) {
    const address = `${place.addresses[0]}/p2p-circuit/p2p/${to.libp2p.peerId.toString()}`
    const socket = await circuitCarrier(from.libp2p.components).connect(address, AbortSignal.timeout(5000))
    held.push(() => socket.destroy())
    return socket
  }

  const streamsAtRelay = (protocol) =>
    service
      .getConnections()
      .flatMap(({ streams }) => streams)
      .filter((stream) => stream.protocol === protocol)

  before(async () => {
    ;[team, globex] = await Promise.all([HiddenTeam.named('acme'), HiddenTeam.named('globex')])
    limits.relay.circuitsPerNode = 4
    let network
    relay = await team.assemble('relay', {
      invite: parseInvite(await team.invite('relay', { relayOnly: true })),
      createNetwork: (self) =>
        (network = createLibp2pNetwork({ ...self, listen: [LOOPBACK], announce: [], relay: 'only' }))
    })
    service = network.libp2p
    place = { addresses: relay.addresses }
    await addPartner('globex', await createCard({ home: globex.home }), { home: team.home, bootstrap: relay.addresses })
    ;[a, b, c] = await Promise.all(['a', 'b', 'c'].map((name) => peerOf(team, name)))
    ;[p, q] = await Promise.all(['p', 'q'].map((name) => peerOf(globex, name)))
    held = []
    await eventually(() => reserve(p).catch(() => false))
  })

  beforeEach(async () => {
    for (const release of held.splice(0)) release()
    await eventually(() => streamsAtRelay(PROTOCOLS.relay).length + streamsAtRelay(HOP).length === 0)
    Object.assign(limits.relay, usual.relay, { circuitsPerNode: 4 })
    Object.assign(limits.partner, usual.partner)
  })

  after(() => {
    for (const [name, values] of Object.entries(usual)) Object.assign(limits[name], values)
    return Promise.all([team.remove(), globex.remove()])
  })

  it('count the reservations of each team apart, and free one that ends', async () => {
    limits.relay.reservations = 2
    limits.partner.reservations = 1
    assert.ok(await reserve(p))
    assert.equal(await reserve(q), undefined)
    const first = await reserve(a)
    assert.ok(first && (await reserve(b)))
    assert.equal(await reserve(c), undefined)
    first.close()
    await eventually(() => reserve(c))
  })

  it('are named to a node whose reservation is refused', async () => {
    limits.relay.reservations = 1
    await reserve(a)
    const lines = []
    const log = (...parts) => lines.push(JSON.stringify(parts))
    const logger = { debug() {}, info() {}, warn: log, error: log }
    const node = await team.start('late', { via: relay.addresses, logger })
    try {
      await eventually(() => lines.some((line) => /relay at .* is at its limit of 1 reservations/.test(line)))
    } finally {
      await node.close()
    }
  })

  it('hold against a node that is refused and keeps its half open', async () => {
    limits.partner.reservations = 1
    await Promise.all([reserve(a), reserve(p)])
    const deaf = await q.open(place, 'relay')
    held.push(() => deaf.close())
    await eventually(() => streamsAtRelay(PROTOCOLS.relay).some(({ writeStatus }) => writeStatus === 'closed'))
    await assert.rejects(circuit(a, q), { reason: 'absent' })
  })

  it('count the circuits of each team apart, and free one that ends', async () => {
    limits.relay.circuits = 2
    limits.partner.circuits = 1
    await Promise.all([a, b, c, p].map(reserve))
    await circuit(p, c)
    await assert.rejects(circuit(p, c), { reason: 'partner-full' })
    const [first] = await Promise.all([circuit(a, c), circuit(b, c)])
    await assert.rejects(circuit(a, b), { reason: 'team-full' })
    first.destroy()
    await eventually(() => circuit(a, b).catch(() => false))
  })

  it("keep half of one node's circuits for its own team, and bound the rest", async () => {
    await Promise.all([a, b, c, p, q].map(reserve))
    await Promise.all([circuit(p, c), circuit(q, c)])
    await assert.rejects(circuit(p, c), { reason: 'share-full' })
    await Promise.all([circuit(a, c), circuit(a, c)])
    await assert.rejects(circuit(b, c), { reason: 'node-full' })
    await Promise.all([circuit(a, b), circuit(a, b)])
    await assert.rejects(circuit(a, b), { reason: 'node-full' })
    await circuit(c, b)
  })

  it('are named in the error of a call that finds no circuit', async () => {
    limits.relay.circuits = 0
    const seed = await team.start('seed')
    const start = (name) => team.hidden(name, seed.addresses, { via: relay.addresses })
    const [billing, client] = await Promise.all(['billing', 'client'].map(start))
    try {
      billing.provide('bill', () => 1)
      await eventually(async () => (await client.find()).some(({ name }) => name === 'bill'))
      await assert.rejects(client.call('bill'), {
        code: 'UNREACHABLE',
        outcome: 'not-run',
        message: /"billing", which is behind a relay that is at its limit of 8192 circuits for its own team/
      })
    } finally {
      await Promise.all([billing, client, seed].map((node) => node.close()))
    }
  })

  it('lose no room to a request that ends before it is served', async () => {
    limits.relay.circuits = 1
    await Promise.all([a, b].map(reserve))
    let isCut = true
    service.use((stream, connection, next) => {
      if (isCut && stream.protocol === HOP) stream.abort(new Error('cut'))
      next(stream, connection)
    })
    await assert.rejects(circuit(a, b))
    isCut = false
    await circuit(a, b)
  })
})
