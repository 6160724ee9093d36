import type { ReachNode } from './api.ts'
import type { Settings } from './options.ts'
import type { ReachEvent } from './protocol/events.ts'
import type { ReachError } from './protocol/errors.ts'
import type { Clock, Gate, Network, PeerHint, Random, Store } from './protocol/ports.ts'
import type { openCredential } from './trust/credentials.ts'
import type { Invite } from './trust/invites.ts'
import type { openRecord } from './trust/signed-records.ts'

export interface Parts {
  clock: Clock
  random: Random
  /** Open already. The node closes it, even if it fails to start. */
  store: Store
  /** The node's key lives in the store, so the network can only be made once that has been read. */
  createNetwork(self: { id: string; team: string; seed: Uint8Array; gate: Gate }): Network
  invite: Invite
  /** Multiaddrs with no peer ID. */
  seeds: string[]
  settings: Settings
  /** Lists this node for the others of its home, and returns them. Called at the start, and now and then. */
  meetLocals?: (self: PeerHint) => Promise<PeerHint[]>
  /** Hears the events from before the node is returned, too. */
  observe?: (event: ReachEvent) => void
  onProblem?: (error: ReachError) => void
  /** Lets many nodes in one process share the work of checking signatures. */
  verifiers?: { openRecord: typeof openRecord; openCredential: typeof openCredential }
}

export declare function assembleNode(parts: Parts): Promise<ReachNode>
