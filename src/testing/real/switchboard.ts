/** The loopback ports of a test network, and the wires between them. */
import { EventEmitter, once } from 'node:events'
import { createServer, type AddressInfo, type Server, type Socket } from 'node:net'
import { systemClock } from '../../system.ts'
import type { WireOf } from '../backend.ts'
import { addressOf } from '../memory-hub.ts'
import { OPEN_WIRE } from '../wires.ts'

export const LOOPBACK = '127.0.0.1'

/** It stays bound while its machine is down, so no other program can take it, or be dialled in its place. */
export interface Port {
  readonly address: string
  /** A node runs here, which may not listen yet. */
  isTaken?: boolean
  /** Unset while no node listens. */
  answer?: (raw: Socket, caller: string, firstBytes: Buffer) => void
}

export class Switchboard {
  /** The machine at each address. Nothing else is ever dialled. */
  readonly names = new Map<string, string>()
  wireOf: WireOf = () => OPEN_WIRE
  private readonly changes = new EventEmitter().setMaxListeners(0)
  private readonly servers: Server[] = []
  private readonly sockets = new Set<Socket>()

  async openPort(): Promise<Port> {
    const server = createServer({ noDelay: true }, (raw) => {
      // A dialler first says which machine it is, in one short write.
      this.track(raw).once('data', (chunk) => {
        const [caller = ''] = chunk.toString('latin1').split('\n', 1)
        if (port.answer) port.answer(raw, caller, chunk.subarray(caller.length + 1))
        else raw.resetAndDestroy()
      })
    })
    this.servers.push(server)
    await once(server.listen(0, LOOPBACK), 'listening')
    const port: Port = { address: addressOf((server.address() as AddressInfo).port) }
    return port
  }

  track(raw: Socket): Socket {
    this.sockets.add(raw)
    return raw.on('error', () => {}).on('close', () => this.sockets.delete(raw))
  }

  rewire(wireOf: WireOf): void {
    this.wireOf = wireOf
    this.changes.emit('change')
  }

  resets(first: string, second: string): boolean {
    return this.wireOf(first, second).state === 'reset' || this.wireOf(second, first).state === 'reset'
  }

  /** Takes as long as one packet would. */
  async cross(from: string, to: string, signal: AbortSignal): Promise<void> {
    const sentAt = systemClock.now()
    for (;;) {
      const { state, latencyMs } = this.wireOf(from, to)
      const leftMs = sentAt + latencyMs - systemClock.now()
      if (state !== 'silent' && leftMs <= 0) return
      const timer = leftMs > 0 ? systemClock.after(leftMs, () => this.changes.emit('change')) : undefined
      await once(this.changes, 'change', { signal }).finally(() => timer?.cancel())
    }
  }

  async close(): Promise<void> {
    for (const raw of this.sockets) raw.destroy()
    await Promise.all(this.servers.map((server) => once(server.close(), 'close')))
  }
}
