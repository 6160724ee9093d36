import { SECOND } from '../protocol/limits.ts'
import { DialError, type Timer } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import type { MemoryChannel } from './memory-channel.ts'
import type { Host, MemoryHub } from './memory-hub.ts'
import type { MemoryNetwork } from './memory-network.ts'
import { Pipe } from './pipe.ts'

const REPLY_TIMEOUT_MS = 6 * SECOND
const IDLE_MS = 10 * SECOND
/** How much later than the sender the receiver may notice that a stalled connection has died. */
const NOTICE_LAG_MS = 15 * SECOND

/** One host's half of a connection. The halves live and die separately, and learn of each other only by packets. */
export class ConnectionEnd {
  readonly pipe: Pipe
  far!: ConnectionEnd
  /** Unset once this end is dead, and from the start where nothing listened. */
  owner: MemoryNetwork | undefined
  /** Set once the gate has admitted the far end. */
  peer: Principal | undefined
  private readonly channels = new Set<MemoryChannel>()
  private readonly questions = new Set<(error: DialError) => void>()
  private idleTimer: Timer | undefined

  static connect(hub: MemoryHub, dialler: MemoryNetwork, address: string): ConnectionEnd {
    const { host, listener } = hub.lookUp(address, dialler.host)
    const near = new ConnectionEnd(hub, dialler, dialler.host, host)
    near.far = new ConnectionEnd(hub, listener, host, dialler.host)
    near.far.far = near
    return near
  }

  private constructor(hub: MemoryHub, owner: MemoryNetwork | undefined, host: Host, farHost: Host) {
    this.owner = owner
    owner?.ends.add(this)
    this.pipe = new Pipe(hub, host, farHost, () => {
      this.drop()
      hub.timeline.after(hub.random.between(0, NOTICE_LAG_MS), () => this.far.drop())
    })
  }

  /** Runs `action` in the far process, after all that was sent before. A dead end answers by hanging up. */
  send(bytes: number, action: (farOwner: MemoryNetwork) => void): void {
    if (!this.owner) return
    const { far } = this
    this.pipe.send(bytes, () => {
      if (far.owner) far.owner.clock.run(() => far.owner && action(far.owner))
      else far.hangUp()
    })
  }

  /** Rejects with a `DialError` if the connection ends first, or if no reply comes in time, which ends it. */
  ask<T>(bytes: number, action: (farOwner: MemoryNetwork, reply: (bytes: number, value: T) => void) => void) {
    return new Promise<T>((resolve, reject) => {
      if (!this.owner) throw new DialError('absent')
      const timer = this.owner.clock.after(REPLY_TIMEOUT_MS, () => {
        fail(new DialError('silent'))
        this.hangUp()
      })
      const forget = () => {
        timer.cancel()
        this.questions.delete(fail)
      }
      const fail = (error: DialError) => {
        forget()
        reject(error)
      }
      const reply = (replyBytes: number, value: T) =>
        this.far.send(replyBytes, () => {
          forget()
          resolve(value)
        })
      this.questions.add(fail)
      this.send(bytes, (farOwner) => action(farOwner, reply))
    })
  }

  admit(peer: Principal): void {
    this.peer = peer
    this.closeIfLeftIdle()
  }

  attach(channel: MemoryChannel): void {
    this.idleTimer?.cancel()
    this.channels.add(channel)
  }

  detach(channel: MemoryChannel): void {
    if (this.channels.delete(channel) && this.channels.size === 0) this.closeIfLeftIdle()
  }

  /** Ends this half, and tells the other after what was sent. */
  hangUp(): void {
    const { far } = this
    this.drop()
    if (far.owner) this.pipe.send(0, () => far.owner?.clock.run(() => far.drop()))
  }

  /** Ends this half, and tells only its own process. */
  drop(): void {
    const { owner } = this
    if (!owner) return
    this.owner = undefined
    owner.ends.delete(this)
    this.idleTimer?.cancel()
    owner.clock.soon(() => {
      for (const fail of this.questions) fail(new DialError('absent'))
      for (const channel of this.channels) channel.onEnded()
    })
  }

  private closeIfLeftIdle(): void {
    this.idleTimer = this.owner?.clock.after(IDLE_MS, () => this.hangUp())
  }
}
