import { connect, type Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import type { Sockets } from '../../net/socket-transport.ts'
import { systemClock } from '../../system.ts'
import type { Traffic } from '../interface.ts'
import { addressOf } from '../memory-hub.ts'
import { FaultySocket, socketError } from './faulty-socket.ts'
import type { ProcessClock } from './process-clock.ts'
import { LOOPBACK, type Port, type Switchboard } from './switchboard.ts'

/** Timers fire late. A capped wire may make up this much, or it would fall short of its rate. */
const CATCH_UP_MS = 5

export interface Place {
  name: string
  port: Port
  board: Switchboard
  traffic: Traffic
  jitter: () => number
}

/** The sockets of one run of a node. */
export class MachineSockets implements Sockets {
  readonly open = new Set<FaultySocket>()
  private readonly place: Place
  private readonly clock: ProcessClock
  /** By sender: when its capped wire to here is next free. */
  private readonly busyUntil = new Map<string, number>()
  private readonly dials = new Set<AbortController>()

  constructor(place: Place, clock: ProcessClock) {
    this.place = place
    this.clock = clock
  }

  async connect(address: string, signal: AbortSignal): Promise<Duplex> {
    const { name, board, traffic } = this.place
    const peer = board.names.get(address)
    if (this.clock.isKilled || peer === undefined) throw socketError('ECONNREFUSED')
    traffic.dials++
    signal.throwIfAborted()
    const dial = new AbortController()
    const abort = () => dial.abort()
    this.dials.add(dial)
    signal.addEventListener('abort', abort)
    try {
      await board.cross(name, peer, dial.signal)
      await board.cross(peer, name, dial.signal)
      await new Promise<void>((resolve, reject) => {
        dial.signal.throwIfAborted()
        dial.signal.addEventListener('abort', () => reject(dial.signal.reason))
        this.clock.run(resolve)
      })
    } finally {
      signal.removeEventListener('abort', abort)
      this.dials.delete(dial)
    }
    if (this.clock.isKilled || board.resets(name, peer)) throw socketError('ECONNREFUSED')
    const raw = board.track(connect({ host: LOOPBACK, port: Number(address.split('/').at(-1)), noDelay: true }))
    raw.write(`${name}\n`)
    return this.wrap(raw, peer)
  }

  listen(accept: (socket: Duplex, from: string) => void): () => void {
    const { name, board, port } = this.place
    const answer: Port['answer'] = (raw, caller, firstBytes) => {
      if (board.resets(caller, name)) return void raw.resetAndDestroy()
      const from = addressOf(raw.remotePort ?? 0)
      const socket = this.wrap(raw, caller)
      socket.receive(firstBytes)
      this.clock.run(() => socket.destroyed || accept(socket, from))
    }
    if (!this.clock.isKilled) port.answer = answer
    return () => {
      if (port.answer === answer) port.answer = undefined
    }
  }

  /** After a change to the wires, or a thaw. */
  review(): void {
    const { name, board } = this.place
    for (const sender of this.busyUntil.keys()) {
      if (board.wireOf(sender, name).bytesPerSecond === Infinity) this.busyUntil.delete(sender)
    }
    for (const socket of this.open) {
      if (board.resets(name, socket.peer)) socket.sever(socketError('ECONNRESET'))
      else socket.inlet.flow()
    }
  }

  reset(peer: string): void {
    for (const socket of this.open) if (socket.peer === peer) socket.sever(socketError('ECONNRESET'))
  }

  kill(): void {
    this.place.port.answer = undefined
    this.place.port.isTaken = false
    for (const dial of this.dials) dial.abort()
    for (const socket of this.open) socket.kill()
  }

  private wrap(raw: Socket, peer: string): FaultySocket {
    const { name, board, traffic, jitter } = this.place
    const socket = new FaultySocket(raw, peer, {
      clock: this.clock,
      traffic,
      jitter,
      wire: () => board.wireOf(peer, name),
      book: (durationMs) => {
        const until = Math.max(systemClock.now() - CATCH_UP_MS, this.busyUntil.get(peer) ?? 0) + durationMs
        this.busyUntil.set(peer, until)
        return until
      }
    })
    this.open.add(socket)
    // libp2p may give up on a socket while the process is frozen, which leaves the real one for `kill` to close.
    return socket.on('close', () => this.clock.run(() => this.open.delete(socket)))
  }
}
