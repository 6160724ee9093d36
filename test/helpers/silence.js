import { unpack } from '../../dist/src/protocol/codec.js'
import { frameMessage } from '../../dist/src/protocol/framing.js'

/** Neighbours still greet each other, and so stay neighbours, but each round ends before anything is told. */
function censor(channel, silenced) {
  return {
    peer: channel.peer,
    listen: (listener) => channel.listen(listener),
    close: () => channel.close(),
    sever: () => channel.sever(),
    send(bytes) {
      const { kind } = unpack(bytes.subarray(4))
      if (!silenced.catalog || ['summary', 'level', 'bye'].includes(kind)) return channel.send(bytes)
      return kind === 'records' || channel.send(frameMessage({ kind: 'level' }))
    }
  }
}

/** Wraps a Network port. `silenced.gossip`, `.catalog` and `.dht` may be switched at any time. */
export function silence(silenced) {
  const wrap = (protocol, channel) => (protocol === 'catalog' ? censor(channel, silenced) : channel)
  return (network) => ({
    start: (listener) =>
      network.start({
        ...listener,
        channel: (protocol, channel) => listener.channel(protocol, wrap(protocol, channel))
      }),
    addresses: () => network.addresses(),
    open: async (target, protocol, options) => wrap(protocol, await network.open(target, protocol, options)),
    gossip: (message) => silenced.gossip || network.gossip(message),
    advertise: async (key) => silenced.dht || network.advertise(key),
    findProviders: async (key, found) => silenced.dht || network.findProviders(key, found),
    findPeer: async (id) => (silenced.dht ? [] : network.findPeer(id)),
    peers: () => network.peers(),
    shutOut: (isBarred) => network.shutOut(isBarred),
    hangUp: () => network.hangUp(),
    stop: () => network.stop()
  })
}
