/** libp2p transports over plain duplex streams: WebSockets, circuits, and the sockets in which a test puts faults. */
import type { Duplex } from 'node:stream'
import { transportSymbol, TypedEventEmitter } from '@libp2p/interface'
import type { ComponentLogger, Listener, ListenerEvents, Transport, Upgrader } from '@libp2p/interface'
import { AbstractMultiaddrConnection, type AbstractMultiaddrConnectionInit, type SendResult } from '@libp2p/utils'
import { multiaddr, type Multiaddr } from '@multiformats/multiaddr'
import type { Uint8ArrayList } from 'uint8arraylist'
import { isTcpAddress, withoutPeerId } from './addresses.ts'

/** Destroying a socket with an error resets it. */
export type Accept = (socket: Duplex, from: string) => void

export interface Listening {
  addresses(): Multiaddr[]
  stop(): void
}

export interface Carrier {
  name: string
  carries(address: string): boolean
  connect(address: string, signal: AbortSignal): Promise<Duplex>
  listen?(address: Multiaddr, accept: Accept): Promise<Listening>
}

/** In place of TCP. Addresses are TCP multiaddrs with no peer ID. */
export interface Sockets {
  connect(address: string, signal: AbortSignal): Promise<Duplex>
  /** Returns the function that stops listening. */
  listen(accept: Accept): () => void
}

export interface Upgrading {
  logger: ComponentLogger
  upgrader: Upgrader
}

export function carrierOf(sockets: Sockets): Carrier {
  return {
    name: 'sockets',
    carries: isTcpAddress,
    connect: (address, signal) => sockets.connect(withoutPeerId(address), signal),
    listen: async (address, accept) => ({ addresses: () => [address], stop: sockets.listen(accept) })
  }
}

export function socketTransport(carrier: Carrier, { logger }: Pick<Upgrading, 'logger'>): Transport {
  const carried = (addresses: Multiaddr[]) => addresses.filter((address) => carrier.carries(address.toString()))
  return {
    [transportSymbol]: true,
    [Symbol.toStringTag]: `agent-reach/${carrier.name}`,
    listenFilter: (addresses) => (carrier.listen ? carried(addresses) : []),
    dialFilter: carried,
    createListener: ({ upgrader }) => new SocketListener(carrier, new Inlet({ logger, upgrader })),
    async dial(remoteAddr, options) {
      const socket = await carrier.connect(remoteAddr.toString(), options.signal)
      const connection = new SocketConnection(socket, { remoteAddr, direction: 'outbound', log: logOf(logger) })
      return options.upgrader.upgradeOutbound(connection, options).catch((error: Error) => {
        connection.abort(error)
        throw error
      })
    }
  }
}

const logOf = (logger: ComponentLogger) => logger.forComponent('agent-reach:sockets')

/** Takes sockets through Noise and the membership check. */
export class Inlet {
  private readonly parts: Upgrading
  private readonly upgrades = new Set<AbortController>()

  constructor(parts: Upgrading) {
    this.parts = parts
  }

  readonly accept: Accept = (socket, from) => {
    const { logger, upgrader } = this.parts
    const init = { remoteAddr: multiaddr(from), direction: 'inbound', log: logOf(logger) } as const
    const connection = new SocketConnection(socket, init)
    const upgrade = new AbortController()
    this.upgrades.add(upgrade)
    upgrader
      .upgradeInbound(connection, { signal: upgrade.signal })
      .catch((error: Error) => connection.abort(error))
      .finally(() => this.upgrades.delete(upgrade))
  }

  close(): void {
    for (const upgrade of this.upgrades) upgrade.abort()
  }
}

class SocketListener extends TypedEventEmitter<ListenerEvents> implements Listener {
  private readonly carrier: Carrier
  private readonly inlet: Inlet
  private listening: Listening | undefined

  constructor(carrier: Carrier, inlet: Inlet) {
    super()
    this.carrier = carrier
    this.inlet = inlet
  }

  async listen(address: Multiaddr): Promise<void> {
    this.listening = await this.carrier.listen?.(address, this.inlet.accept)
    this.safeDispatchEvent('listening')
  }

  getAddrs(): Multiaddr[] {
    return this.listening?.addresses() ?? []
  }

  updateAnnounceAddrs(): void {}

  async close(): Promise<void> {
    this.listening?.stop()
    this.listening = undefined
    this.inlet.close()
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
