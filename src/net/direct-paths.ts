/**
 * Moves traffic off a relay. Both ends of a circuit try the other's own addresses now and then, since either may be the
 * only one that can dial. Channels cannot move, so the circuit is closed, and their owners open them again.
 */
import type { Connection, Libp2p } from '@libp2p/interface'
import { isDirect } from './addresses.ts'
import { isCircuit } from './circuits.ts'
import type { Dialler } from './dialler.ts'

/** Tries come after 1, 2, 4... sweeps, and then this many apart. */
const MOST_SWEEPS_APART = 64

export class DirectPaths {
  private readonly libp2p: Libp2p
  private readonly dialler: Dialler
  private readonly sweeps = new WeakMap<Connection, number>()

  constructor(libp2p: Libp2p, dialler: Dialler) {
    this.libp2p = libp2p
    this.dialler = dialler
  }

  /** Call at each sweep, for a circuit in use. Resolves with whether a direct one can take its place. */
  async canReplace(connection: Connection, isTeammate: boolean): Promise<boolean> {
    const { remotePeer } = connection
    const id = remotePeer.toString()
    // Only a newer one counts: an older one may be the dead connection that the circuit has replaced.
    const newest = this.dialler.existing(id)
    if (newest && !isCircuit(newest)) return true

    const sweeps = (this.sweeps.get(connection) ?? 0) + 1
    this.sweeps.set(connection, sweeps)
    if (MOST_SWEEPS_APART % sweeps !== 0 && sweeps % MOST_SWEEPS_APART !== 0) return false
    try {
      // A partner's addresses count only once they have been checked against its ranges, for a dial.
      const identified = isTeammate ? (await this.libp2p.peerStore.get(remotePeer)).addresses : []
      const addresses = this.dialler.passedOver.get(connection) ?? identified.map(({ multiaddr }) => String(multiaddr))
      await this.dialler.dial({ id, addresses: addresses.filter(isDirect) })
      return true
    } catch {
      return false
    }
  }
}
