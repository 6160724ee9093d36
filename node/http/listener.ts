/** One listening socket, and all that it has accepted, upgraded connections too. */
import { once } from 'node:events'
import type { Server } from 'node:http'
import type { AddressInfo, Socket } from 'node:net'
import { messageOf, UsageError } from '../failure.ts'
import { splitAddress } from './settings.ts'

/** How long `close` lets the last responses take to reach slow readers. */
const LAST_WORDS_MS = 1000

export class Listener {
  private readonly server: Server
  private readonly sockets = new Set<Socket>()

  constructor(server: Server) {
    this.server = server
    server.on('connection', (socket) => this.sockets.add(socket.once('close', () => this.sockets.delete(socket))))
  }

  /** Resolves with the URL. */
  async listen(given: string | number): Promise<string> {
    const { host, port } = splitAddress(given)!
    await once(this.server.listen({ host, port, backlog: 4096 }), 'listening').catch((cause: unknown) => {
      throw new UsageError(`Cannot serve HTTP at ${given}: ${messageOf(cause)}.`, { cause })
    })
    return `http://${host.includes(':') ? `[${host}]` : host}:${(this.server.address() as AddressInfo).port}`
  }

  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.server.close(resolve))
    const idle = setInterval(() => this.server.closeIdleConnections(), 10)
    const late = setTimeout(() => this.sockets.forEach((socket) => socket.destroy()), LAST_WORDS_MS)
    await closed
    clearInterval(idle)
    clearTimeout(late)
  }
}
