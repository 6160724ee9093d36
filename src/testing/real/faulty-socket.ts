import type { Socket } from 'node:net'
import { Duplex } from 'node:stream'
import type { Traffic } from '../interface.ts'
import { Inlet, type Arrival, type InletOwner } from './inlet.ts'
import type { ProcessClock } from './process-clock.ts'

/** Past this the real socket is not read, so the system's buffers fill and the sender is made to wait. */
const WINDOW_BYTES = 1024 * 1024

export type Surroundings = Pick<InletOwner, 'wire' | 'book' | 'jitter'> & { clock: ProcessClock; traffic: Traffic }

export const socketError = (code: string) => Object.assign(new Error(code), { code })

/**
 * One end of a loopback connection, as libp2p sees it. Faults of the wire are applied where bytes arrive, so the two
 * ends may be in different processes.
 */
export class FaultySocket extends Duplex {
  readonly peer: string
  readonly inlet: Inlet
  private readonly raw: Socket
  private readonly clock: ProcessClock
  private readonly traffic: Traffic
  private wantsBytes = true
  private afterDrain: (() => void) | undefined

  constructor(raw: Socket, peer: string, { clock, traffic, ...wire }: Surroundings) {
    super({ allowHalfOpen: false })
    this.raw = raw
    this.peer = peer
    this.clock = clock
    this.traffic = traffic
    this.inlet = new Inlet({
      ...wire,
      isReading: () => clock.isRunning && this.wantsBytes,
      deliver: (arrival) => this.deliver(arrival),
      giveUp: () => this.sever(socketError('ETIMEDOUT'))
    })
    // libp2p may not have taken the socket yet, and then learns of the fault by its closing.
    this.on('error', () => {})
    raw.on('data', (chunk) => this.receive(chunk))
    raw.on('end', () => this.inlet.add('end'))
    raw.on('error', (error) => this.inlet.add(error))
    for (const event of ['drain', 'close']) raw.on(event, () => this.drained())
  }

  receive(chunk: Buffer): void {
    this.inlet.add(chunk)
    if (this.inlet.heldBytes >= WINDOW_BYTES) this.raw.pause()
  }

  /** Breaks the connection, and loses what was on its way. A frozen process learns of it when it thaws. */
  sever(error: Error): void {
    this.inlet.stop()
    this.closeRaw(error)
    this.clock.run(() => this.destroy(error))
  }

  /** The system closes a dead process's sockets. */
  kill(): void {
    this.raw.destroy()
    this.destroy()
  }

  override _read(): void {
    if (this.wantsBytes) return
    this.wantsBytes = true
    this.inlet.flow()
  }

  override _writev(pieces: Array<{ chunk: Buffer }>, done: () => void): void {
    const write = () => {
      const { raw } = this
      // The far end has gone, and the news of that is still on the wire.
      if (!raw.writable) return done()
      raw.cork()
      for (const { chunk } of pieces) {
        this.traffic.sentBytes += chunk.length
        raw.write(chunk)
      }
      raw.uncork()
      if (raw.writableLength > 0 && raw.writableNeedDrain) this.afterDrain = done
      else done()
    }
    this.clock.run(write)
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.inlet.stop()
    this.clock.run(() => this.closeRaw(error))
    done(error)
  }

  private closeRaw(error: Error | null): void {
    const { raw } = this
    // A socket cannot be reset while it connects or shuts down.
    if (error && raw.writable && !raw.connecting) raw.resetAndDestroy()
    else if (error) raw.destroy()
    else raw.destroySoon()
  }

  private deliver(arrival: Arrival): void {
    if (arrival === 'end') this.push(null)
    else if (arrival instanceof Error) this.destroy(arrival)
    else {
      this.traffic.receivedBytes += arrival.length
      this.wantsBytes = this.push(arrival)
      if (this.inlet.heldBytes < WINDOW_BYTES) this.raw.resume()
    }
  }

  private drained(): void {
    const { afterDrain } = this
    this.afterDrain = undefined
    afterDrain?.()
  }
}
