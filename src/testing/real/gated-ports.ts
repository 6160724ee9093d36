/** LevelDB and libp2p keep their own time, so all that passes between them and a node goes through the node's clock. */
import type { Channel, Network, Store } from '../../protocol/ports.ts'
import type { ProcessClock } from './process-clock.ts'

export function gateStore(store: Store, close: Store['close'], clock: ProcessClock): Store {
  return {
    get: (key) => clock.gate(() => store.get(key)),
    write: (changes, options) => clock.gate(() => store.write(changes, options)),
    range: (bounds) => clock.gate(() => store.range(bounds)),
    close: () => clock.gate(close)
  }
}

/** `end` stops libp2p whatever the state of the clock. */
export function gateNetwork(network: Network, clock: ProcessClock): Network & { end(): Promise<void> } {
  let starting: Promise<void> | undefined
  let ending: Promise<void> | undefined
  const end = () => (ending ??= Promise.allSettled([starting]).then(() => network.stop()))
  return {
    start: (listener) =>
      clock.gate(() => {
        return (starting = network.start({
          channel: (protocol, channel) => clock.run(() => listener.channel(protocol, gateChannel(channel, clock))),
          // This cannot wait for a thaw. It is at most what libp2p had already read, and reconciling repeats it.
          gossip: (message) => clock.isRunning && listener.gossip(message),
          refused: (...what) => clock.run(() => listener.refused?.(...what))
        }))
      }),
    addresses: () => network.addresses(),
    open: (...request) => clock.gate(async () => gateChannel(await network.open(...request), clock)),
    peers: () => network.peers(),
    shutOut: (isBarred) => clock.run(() => network.shutOut(isBarred)),
    hangUp: () => clock.run(() => network.hangUp()),
    gossip: (message) => clock.run(() => network.gossip(message)),
    advertise: (key) => clock.gate(() => network.advertise(key)),
    findProviders: (key, found) => clock.gate(() => network.findProviders(key, (hint) => clock.run(() => found(hint)))),
    findPeer: (id) => clock.gate(() => network.findPeer(id)),
    stop: () => clock.gate(end),
    end
  }
}

function gateChannel(channel: Channel, clock: ProcessClock): Channel {
  let isOpen = true
  const tell = (action: () => void) => clock.run(() => isOpen && action())
  const endBy = (how: 'close' | 'sever') => () => {
    isOpen = false
    channel[how]()
  }
  return {
    peer: channel.peer,
    listen: (listener) =>
      channel.listen({
        data: (chunk, isAlone) => tell(() => listener.data(chunk, isAlone)),
        drain: () => tell(() => listener.drain()),
        closed: () => tell(() => listener.closed())
      }),
    send: (bytes) => channel.send(bytes),
    close: endBy('close'),
    sever: endBy('sever')
  }
}
