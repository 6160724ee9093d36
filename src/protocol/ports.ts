/**
 * All that the decision code may ask of the world. It touches no global time, randomness, disk or socket, so the same
 * code runs on real parts and on their in-memory twins.
 */
import type { Principal } from './principal.ts'

export interface Ports {
  clock: Clock
  random: Random
  store: Store
  network: Network
}

export interface Timer {
  cancel(): void
}

export interface Clock {
  /** Milliseconds from an arbitrary origin. Never steps, and means nothing to another node. */
  now(): number
  /** Milliseconds since 1970 by the local date, which may step either way. */
  date(): number
  after(delayMs: number, action: () => void): Timer
  /** Runs `action` at the end of this event-loop turn, after pending promise callbacks, in the order asked. */
  soon(action: () => void): void
}

export interface Random {
  bytes(length: number): Uint8Array
  /** Uniform in [0, 1). Not for secrets. */
  fraction(): number
}

/** A value of `undefined` deletes the key. `isNew` promises that the key has no value that matters, which saves work. */
export type Change = readonly [key: string, value: Uint8Array | undefined, isNew?: boolean]

/** An ordered map on disk. Keys sort by their UTF-8 bytes. */
export interface Store {
  get(key: string): Promise<Uint8Array | undefined>
  /** Applies all the changes, in order, or none. With `sync`, they survive a power cut once it resolves. */
  write(changes: readonly Change[], options: { sync: boolean }): Promise<void>
  /** The entries with `from <= key < before`, in order. */
  range(bounds: { from: string; before: string; limit?: number }): Promise<Array<[string, Uint8Array]>>
  close(): Promise<void>
}

export type Protocol = 'link' | 'catalog' | 'partner' | 'relay'

/** Besides these and relaying, a partner reaches nothing: not the catalog, gossip or the DHT. */
export const OPEN_TO_PARTNERS: readonly Protocol[] = ['link', 'partner']

/** Where to dial. Without `id`, any member found at the addresses will do. */
export interface Target {
  id?: string
  addresses: readonly string[]
  /** For a node of another team. Its private and loopback addresses are dialled only within `ranges`. */
  partner?: { team: string; ranges: readonly string[] }
}

export interface PeerHint extends Target {
  id: string
}

/** Why its team has shut a member out. `retired`: the key that signed its invite is. */
export const BARS = ['revoked', 'suspended', 'retired'] as const
export type Bar = (typeof BARS)[number]

/**
 * `twin`: the peer is another process with this node's own key. `surplus`: its invite has all the instances that it
 * may. A dialler is given a bar only if it is its own, and `shunned` if it is the other end's.
 */
export const REFUSALS = ['other-team', 'expired', 'invalid', 'version', 'twin', 'surplus', 'shunned', ...BARS] as const
export type Refusal = (typeof REFUSALS)[number]

/** What a dialler reports when it is the one that refuses. */
export function asShunning(refusal: Refusal): Refusal {
  return refusal === 'surplus' || BARS.includes(refusal as Bar) ? 'shunned' : refusal
}

/** The membership check. A network runs it on both ends of each connection, before any protocol. */
export interface Gate {
  /** What this node presents to a peer that it does not know yet. */
  credential: Uint8Array
  /** Set if it has more to show once the peer is admitted. The peer then admits it by that. */
  credentialFor?: ((peer: Principal) => Uint8Array) | undefined
  /** `peerId` must be the identity that the transport has authenticated. */
  admit(peerId: string, credential: Uint8Array): Principal | Refusal
}

/** A relay's limits on circuits: for its own team, for one partner, for one node, and from other teams to one node. */
export const CIRCUIT_LIMITS = ['team-full', 'partner-full', 'node-full', 'share-full'] as const
export type CircuitLimit = (typeof CIRCUIT_LIMITS)[number]

export const isCircuitLimit = (reason: unknown): reason is CircuitLimit =>
  CIRCUIT_LIMITS.includes(reason as CircuitLimit)

/** The dial never got as far as the peer, which may be alive. */
export const isInconclusive = (reason: unknown) => reason === 'silent' || isCircuitLimit(reason)

/**
 * Why a channel could not be opened. `absent`: the address answered, and the peer is not there. `silent`: nothing
 * answered, so the peer may be alive. `self`: the address is this node's own. `barred`: a partner's
 * addresses lie outside its ranges. `vacant`: a relay answered, and no other member has reserved there.
 * `certificate`: that of a `wss://` address is not trusted.
 */
export type DialFailure = 'absent' | 'silent' | 'self' | 'barred' | 'vacant' | 'certificate' | CircuitLimit | Refusal

export class DialError extends Error {
  override readonly name = 'DialError'
  readonly reason: DialFailure

  constructor(reason: DialFailure, options?: ErrorOptions) {
    super(`dial failed: ${reason}`, options)
    this.reason = reason
  }
}

export function reasonOf(error: unknown): DialFailure {
  return error instanceof DialError ? error.reason : 'silent'
}

export interface ChannelListener {
  /** Chunk boundaries mean nothing. The listener may keep the chunk, or `free` one that `isAlone` in its memory. */
  data(chunk: Uint8Array, isAlone?: boolean): void
  /** The backlog that made `send` return false has gone. */
  drain(): void
  /** The other end closed the channel, or the connection broke. Not called after this end's `close` or `sever`. */
  closed(): void
}

/** An ordered, encrypted byte stream to a proven member. */
export interface Channel {
  readonly peer: Principal
  /** Call once, at once. The listener is never called from inside `listen` or `send`. */
  listen(listener: ChannelListener): void
  /** Always takes the bytes, and copies any that it must keep. False asks the writer to wait for `drain`. */
  send(bytes: Uint8Array): boolean
  /** Ends the channel after what was sent. */
  close(): void
  /** Drops the whole connection beneath, for one that has gone silent. */
  sever(): void
}

export interface NetworkListener {
  channel(protocol: Protocol, channel: Channel): void
  /** Returns whether the message is sound, and so may be passed on. */
  gossip(message: Uint8Array): boolean
  /** A partner has asked for a protocol that is for members. */
  refused?(peer: Principal, protocol: string): void
  /** The seed at this address is a relay. Its dial waits for this, so that the node can reserve before it is known. */
  seedRelays?(address: string): Promise<void>
  /** At a relay: whether it still carries circuits for this peer. */
  relaysFor?(peer: Principal): boolean
  /** At a relay: the members of a team to send a node on to, when any will do. */
  guests?(team: string, asker: string): string[]
}

/** Every wait here ends by itself. The network closes connections that carry no channel. */
export interface Network {
  start(listener: NetworkListener): Promise<void>
  /** Multiaddrs that end in this node's peer ID. */
  addresses(): string[]
  /** Adds the way through each of these relays to `addresses`. Returns whether that changed them. */
  useRelays?(relays: readonly PeerHint[]): boolean
  /** Reuses a connection to `target.id` unless `fresh` is set. Rejects with a `DialError`, for a node of the wrong team too. */
  open(target: Target, protocol: Protocol, options?: { fresh?: boolean }): Promise<Channel>
  /** Who is at the other end of each connection. */
  peers(): Principal[]
  /** Closes the connections of these peers after what was sent, and gives them no channel until it is called again. */
  shutOut(isBarred: (peer: Principal) => boolean): void
  /** Closes every connection after what was sent. */
  hangUp(): void
  /** Best effort, to every member that is connected now, directly or not. */
  gossip(message: Uint8Array): void
  /** Lists this node under `key` in the DHT, for a few hours. Never rejects. */
  advertise(key: string): Promise<void>
  /** Reports unverified hints as they arrive. Never rejects. */
  findProviders(key: string, found: (hint: PeerHint) => void): Promise<void>
  /** The peer's addresses according to the DHT, or none. Never rejects. */
  findPeer(id: string): Promise<string[]>
  stop(): Promise<void>
}
