/** Members on libp2p or on its twin, each recording all that it hears. */
import { createLibp2pNetwork } from '../../dist/src/net/libp2p-network.js'
import { Host, MemoryHub } from '../../dist/src/testing/memory-hub.js'
import { MemoryNetwork } from '../../dist/src/testing/memory-network.js'
import { SeededRandom } from '../../dist/src/testing/seeded-random.js'
import { VirtualClock } from '../../dist/src/testing/virtual-clock.js'
import { createGate } from '../../dist/src/trust/credentials.js'
import { member } from '../trust/members.js'
import { createRealKit, createVirtualKit } from './kits.js'

function record(channel, protocol) {
  const chunks = []
  const end = { channel, protocol, events: [], receivedBytes: 0, received: () => Buffer.concat(chunks) }
  end.has = (event) => end.events.includes(event)
  end.say = (text) => channel.send(Buffer.from(text))
  end.text = () => end.received().toString()
  channel.listen({
    data(chunk) {
      chunks.push(chunk)
      end.receivedBytes += chunk.length
      if (end.events.at(-1) !== 'data') end.events.push('data')
    },
    drain: () => end.events.push('drain'),
    closed: () => end.events.push('closed')
  })
  return end
}

function withMembers(kit, createNetwork) {
  async function join(name, { terms, credential, shuns, isSound = () => true, ...more } = {}) {
    const self = member(name, terms)
    const { principal } = self
    const honest = createGate(self, kit.clock)
    const gate = {
      credential: credential ?? honest.credential,
      admit: (peerId, shown) =>
        shuns && peerId === member(shuns).principal.id ? 'invalid' : honest.admit(peerId, shown)
    }
    const network = createNetwork({ id: principal.id, team: principal.team, seed: self.seed, gate, ...more })
    const node = { id: principal.id, principal, network, inbound: [], heard: [] }
    await network.start({
      channel: (protocol, channel) => node.inbound.push(record(channel, protocol)),
      gossip(message) {
        node.heard.push(Buffer.from(message).toString())
        return isSound(node.heard.at(-1))
      }
    })
    node.addresses = network.addresses()
    node.open = async ({ id, addresses }, protocol = 'link', options) =>
      record(await kit.run(network.open({ id, addresses }, protocol, options)), protocol)
    return node
  }

  /** Opens a channel, and gives both of its ends. */
  async function connect(from, to, protocol, options) {
    const earlier = to.inbound.length
    const near = await from.open(to, protocol, options)
    await kit.run(() => to.inbound.length > earlier)
    return [near, to.inbound[earlier]]
  }

  return { ...kit, join, connect }
}

export function onLibp2p() {
  const kit = createRealKit()
  return withMembers(kit, (options) => {
    const network = createLibp2pNetwork({ ...options, listen: ['/ip4/127.0.0.1/tcp/0'], announce: [] })
    kit.later(() => network.stop())
    return network
  })
}

export function inMemory() {
  const kit = createVirtualKit()
  const hub = new MemoryHub(kit.timeline, new SeededRandom(1))
  return withMembers({ ...kit, hub }, ({ host = new Host(), ...options }) => {
    return new MemoryNetwork({ ...options, hub, host, clock: new VirtualClock(kit.timeline) })
  })
}
