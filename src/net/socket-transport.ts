/** A libp2p transport over sockets that the caller supplies, so that a test can put faults under Noise. */
import type { Duplex } from 'node:stream'
import { transportSymbol, TypedEventEmitter } from '@libp2p/interface'
import type { ComponentLogger, Listener, ListenerEvents, Transport, Upgrader } from '@libp2p/interface'
import { AbstractMultiaddrConnection, type AbstractMultiaddrConnectionInit, type SendResult } from '@libp2p/utils'
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import type { Uint8ArrayList } from 'uint8arraylist'
import { withoutPeerId } from './addresses.ts'

/** Addresses are TCP multiaddrs with no peer ID. Destroying a socket with an error resets it. */
export interface Sockets {
  connect(address: string, signal: AbortSignal): Promise<Duplex>
  /** Returns the function that stops listening. */
  listen(accept: (socket: Duplex, from: string) => void): () => void
}

export function socketTransport(sockets: Sockets) {
  return ({ logger }: { logger: ComponentLogger }): Transport => {
    const log = logger.forComponent('agent-reach:sockets')
    return {
      [transportSymbol]: true,
      [Symbol.toStringTag]: 'agent-reach/sockets',
      listenFilter: (addresses) => addresses,
      dialFilter: (addresses) => addresses,
      createListener: ({ upgrader }) => new SocketListener(sockets, upgrader, log),
      async dial(remoteAddr, options) {
        const socket = await sockets.connect(withoutPeerId(remoteAddr.toString()), options.signal)
        const connection = new SocketConnection(socket, { remoteAddr, direction: 'outbound', log })
        return options.upgrader.upgradeOutbound(connection, options).catch((error: Error) => {
          connection.abort(error)
          throw error
        })
      }
    }
  }
}

class SocketListener extends TypedEventEmitter<ListenerEvents> implements Listener {
  private readonly sockets: Sockets
  private readonly upgrader: Upgrader
  private readonly log: AbstractMultiaddrConnectionInit['log']
  private readonly upgrades = new Set<AbortController>()
  private addresses: Multiaddr[] = []
  private stopListening: (() => void) | undefined

  constructor(sockets: Sockets, upgrader: Upgrader, log: SocketListener['log']) {
    super()
    this.sockets = sockets
    this.upgrader = upgrader
    this.log = log
  }

  async listen(address: Multiaddr): Promise<void> {
    this.addresses = [address]
    this.stopListening = this.sockets.listen((socket, from) => {
      const init = { remoteAddr: multiaddr(from), direction: 'inbound', log: this.log } as const
      const connection = new SocketConnection(socket, init)
      const upgrade = new AbortController()
      this.upgrades.add(upgrade)
      this.upgrader
        .upgradeInbound(connection, { signal: upgrade.signal })
        .catch((error: Error) => connection.abort(error))
        .finally(() => this.upgrades.delete(upgrade))
    })
    this.safeDispatchEvent('listening')
  }

  getAddrs(): Multiaddr[] {
    return this.addresses
  }

  updateAnnounceAddrs(): void {}

  async close(): Promise<void> {
    this.stopListening?.()
    this.addresses = []
    for (const upgrade of this.upgrades) upgrade.abort()
    this.safeDispatchEvent('close')
  }
}

class SocketConnection extends AbstractMultiaddrConnection {
  /** Named as in the TCP transport, for `writeWhole`. */
  readonly socket: Duplex

  constructor(socket: Duplex, init: AbstractMultiaddrConnectionInit) {
    super(init)
    this.socket = socket
    socket.on('data', (chunk: Buffer) => this.onData(chunk))
    socket.on('drain', () => this.safeDispatchEvent('drain'))
    socket.on('error', (error) => this.abort(error))
    for (const event of ['end', 'close']) socket.on(event, () => this.onTransportClosed())
  }

  sendData(data: Uint8ArrayList): SendResult {
    return { sentBytes: data.byteLength, canSendMore: this.socket.write(data.subarray()) }
  }

  async sendClose(): Promise<void> {
    this.socket.end(() => this.socket.destroy())
  }

  sendReset(error: Error): void {
    this.socket.destroy(error)
  }

  sendPause(): void {
    this.socket.pause()
  }

  sendResume(): void {
    this.socket.resume()
  }
}
