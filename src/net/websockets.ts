/**
 * Connections inside WebSockets, for networks that let only HTTP through. `@libp2p/websockets` cannot hold back a fast
 * sender, and takes messages of 100 MiB from a stranger, so this uses `ws` itself. It is loaded on first use.
 */
import { once } from 'node:events'
import type { AddressInfo } from 'node:net'
import { getThinWaistAddresses, ipPortToMultiaddr } from '@libp2p/utils'
import { limits, SECOND } from '../protocol/limits.ts'
import { DialError } from '../protocol/ports.ts'
import { webSocketOf } from './addresses.ts'
import type { Carrier } from './socket-transport.ts'

/** Ciphertext does not compress, and no Noise message is over 64 KiB. */
const SETTINGS = { perMessageDeflate: false, maxPayload: 128 * 1024 }
/** The codes with which Node refuses a certificate. */
const UNTRUSTED = /CERT|UNABLE_TO_VERIFY/
const REQUEST_WITHIN_MS = 5 * SECOND

export const webSockets: Carrier = {
  name: 'websockets',
  carries: (address) => webSocketOf(address) !== undefined,

  async connect(address, signal) {
    const { WebSocket, createWebSocketStream } = await import('ws')
    const { url, name } = webSocketOf(address)!
    const named = name ? { servername: name, headers: { host: name } } : {}
    const socket = new WebSocket(url, { ...SETTINGS, ...named }).on('error', () => {})
    try {
      await once(socket, 'open', { signal })
    } catch (error) {
      socket.terminate()
      throw UNTRUSTED.test(String((error as NodeJS.ErrnoException).code))
        ? new DialError('certificate', { cause: error })
        : error
    }
    return createWebSocketStream(socket)
  },

  async listen(address, accept) {
    const [{ WebSocketServer, createWebSocketStream }, http] = await Promise.all([import('ws'), import('node:http')])
    const upgrades = new WebSocketServer({ ...SETTINGS, noServer: true, clientTracking: false })
    const timeouts = { headersTimeout: REQUEST_WITHIN_MS, requestTimeout: REQUEST_WITHIN_MS }
    const server = http.createServer({ ...timeouts, connectionsCheckingInterval: SECOND }, (_request, response) => {
      response.writeHead(426, { upgrade: 'websocket', connection: 'close' }).end('This port takes only WebSockets.\n')
    })
    server.maxConnections = limits.connections + limits.handshakes
    server.on('upgrade', (request, raw, head) => {
      const { remoteAddress, remotePort } = request.socket
      if (!remoteAddress || !remotePort) return void raw.destroy()
      const from = `${ipPortToMultiaddr(remoteAddress.replace(/%.*/, ''), remotePort).toString()}/ws`
      upgrades.handleUpgrade(request, raw, head, (socket) => accept(createWebSocketStream(socket), from))
    })
    const { host, port } = webSocketOf(address.toString())!
    await once(server.listen({ host, port, ipv6Only: host.includes(':') }), 'listening')
    // Such as running out of files while accepting, which passes.
    server.on('error', () => {})
    const bound = (server.address() as AddressInfo).port
    return {
      addresses: () => getThinWaistAddresses(address, bound).map((each) => each.encapsulate('/ws')),
      stop() {
        server.close()
        server.closeAllConnections()
      }
    }
  }
}
