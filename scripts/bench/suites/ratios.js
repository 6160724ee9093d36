import { systems } from '../systems/index.js'

const encryptedPeers = Object.keys(systems).filter((name) => name !== 'reach' && systems[name].encrypted)

/**
 * Compares Agent-Reach with its peers in one case. A ratio above 1 is in its favour, for latency too.
 * A target is { text, best?, [system]? }: the least ratio to the best encrypted peer, and to any named one.
 */
export function judge({ byLatency, must, goal }, measured) {
  const ran = (name) => measured[name] && !measured[name].error
  const speed = (name) => (byLatency ? 1 / measured[name].p50 : measured[name].perSecond)
  const ratio = (peer) => (ran('reach') && ran(peer) ? speed('reach') / speed(peer) : undefined)
  const [bestPeer] = encryptedPeers.filter(ran).toSorted((a, b) => speed(b) - speed(a))

  const check = ({ text, best, ...named }) => {
    const demands = [...Object.entries(named), ...(best ? encryptedPeers.map((peer) => [peer, best]) : [])]
    if (demands.some(([peer, least]) => ratio(peer) < least)) return { text, met: false }
    // A peer that was left out might have been the best.
    return { text, met: demands.every(([peer]) => ratio(peer)) ? true : null }
  }

  return {
    bestPeer,
    ratios: { nats: ratio('nats'), best: ratio(bestPeer) },
    must: must && check(must),
    goal: goal && check(goal)
  }
}
