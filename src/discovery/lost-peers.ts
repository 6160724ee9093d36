/** A bounded sample of the peers that were lost. It outlasts their leases, so a partition can heal with its seeds gone. */
import { backoffMs, sample } from '../protocol/chance.ts'
import type { NodeContext } from '../protocol/context.ts'
import { DAY, MINUTE, SECOND } from '../protocol/limits.ts'
import type { DialFailure, PeerHint } from '../protocol/ports.ts'

const PEERS_KEPT = 16
/** Silence may be a partition, whose end should be noticed soon. Any other failure suggests that the peer has ended. */
const AFTER_SILENCE = { initialMs: SECOND, maxMs: 2 * SECOND }
const AFTER_REFUSAL = { initialMs: SECOND, maxMs: MINUTE }
const AFTER_A_DAY = { initialMs: SECOND, maxMs: 10 * MINUTE }

interface LostPeer extends PeerHint {
  since: number
  failures: number
  nextDialAt: number
}

export class LostPeers {
  private readonly node: NodeContext
  private readonly peers = new Map<string, LostPeer>()

  constructor(node: NodeContext) {
    this.node = node
  }

  remember({ id, addresses }: PeerHint): void {
    this.forget(id)
    if (this.peers.size >= PEERS_KEPT) {
      // At random, so that a burst of losses leaves some of the older ones.
      for (const other of sample(this.node.random, this.peers.keys(), 1)) this.forget(other)
    }
    const now = this.node.clock.now()
    this.peers.set(id, { id, addresses, since: now, failures: 0, nextDialAt: now })
  }

  forget(id: string): void {
    this.peers.delete(id)
  }

  /** Dials the one that is most overdue, so the cost is the same however many were lost. */
  async redialOne(dial: (peer: PeerHint) => Promise<{ id: string } | DialFailure>): Promise<void> {
    const { clock, random } = this.node
    const due = [...this.peers.values()].filter(({ nextDialAt }) => nextDialAt <= clock.now())
    const [peer] = due.toSorted((a, b) => a.nextDialAt - b.nextDialAt)
    if (!peer) return
    peer.nextDialAt = Infinity
    const met = await dial(peer)
    const backoff = clock.now() - peer.since > DAY ? AFTER_A_DAY : met === 'silent' ? AFTER_SILENCE : AFTER_REFUSAL
    peer.nextDialAt = clock.now() + backoffMs(random, backoff, ++peer.failures)
  }
}
