/** Whether the seeds and the peers can be dialled. */
import type { DialTrial, NodePeers, PeerInfo, ReachNode } from 'agent-reach'
import { isLoopback } from 'agent-reach/admin'
import { plainAddress } from '../cli/addresses.ts'
import { counted } from '../common/words.ts'
import { describeNearExpiry } from '../config/invite.ts'
import { CLI_AGENT, peersOf } from '../cli/join.ts'
import { findingsOf, nameOf, type Finding } from './findings.ts'

/** Each costs a handshake, or a wait of seconds. */
const MOST_PEERS_TRIED = 48

/** The command's own node, and the node whose view is wanted if that is another. */
export interface Viewpoint {
  node: ReachNode
  from: string | undefined
}

const placesOf = ({ addresses }: DialTrial) => addresses.map(plainAddress).join(', ') || 'no address'

export function trySeeds({ node, from }: Viewpoint): Promise<DialTrial[]> {
  return node.call('reach.probe.seeds', undefined, { to: from })
}

export function tryPeer({ node, from }: Viewpoint, id: string): Promise<DialTrial> {
  return node.call('reach.probe.peer', { id }, { to: from })
}

export function checkSeeds(trials: DialTrial[]): Finding[] {
  const { ok, warn, fail } = findingsOf('seeds')
  const report = trials.some(({ fault }) => fault === undefined) ? warn : fail
  return trials.map((trial) => {
    const place = placesOf(trial)
    if (trial.fault === undefined) return ok(`${place} answers, as "${trial.agent}".`)
    if (trial.fault === 'self') return ok(`${place} is this node.`)
    const advice = {
      absent: ' Check the address, and that `reach up --listen` runs there on more than loopback.',
      silent: ' Check the address, and any firewall on the way.'
    }[trial.fault]
    return (advice ? report : fail)(`${place} ${trial.explanation}.${advice ?? ''}`)
  })
}

export function describeUnreachable(peer: { agent: string; id: string }, trial: DialTrial): string {
  const advice = trial.addresses.every(isLoopback)
    ? 'If it runs on another machine, give it --listen 0.0.0.0:<port>; otherwise check its --announce.'
    : 'Give it an --announce address that can be dialled from here, and check any firewall.'
  return `${nameOf(peer)} advertises ${placesOf(trial)}, which ${trial.explanation}. ${advice}`
}

function checkInvites(peers: PeerInfo[]): Finding[] {
  const reminders = peers.flatMap(
    ({ agent, inviteExpires }) => describeNearExpiry({ agent, expiresAt: new Date(inviteExpires) }) ?? []
  )
  return [...new Set(reminders)].map(findingsOf('invite').warn)
}

export const withoutCommands = (peers: PeerInfo[], { id }: ReachNode) =>
  peers.filter((peer) => peer.agent !== CLI_AGENT && peer.id !== id)

export async function checkPeers(
  viewpoint: Viewpoint,
  known: NodePeers,
  { to, hasSeedElsewhere }: { to: string | undefined; hasSeedElsewhere: boolean }
): Promise<{ findings: Finding[]; reached: PeerInfo[] }> {
  const { ok, warn, fail } = findingsOf('peers')
  const { node, from } = viewpoint
  const all = withoutCommands([...known.peers, ...known.lost], node)
  const wanted = all.filter(({ agent, id }) => [undefined, agent, id].includes(to))
  const tried = wanted.slice(0, MOST_PEERS_TRIED)
  const trials = await Promise.all(tried.map(({ id }) => tryPeer(viewpoint, id)))
  // A peer may have left meanwhile. One that cannot be dialled is lost and found by turns.
  const after = await peersOf(node, from)
  const idsOf = (...lists: PeerInfo[][]) => new Set(lists.flat().map(({ id }) => id))
  const [remaining, alive] = [idsOf(after.peers, after.lost), idsOf(known.peers, after.peers)]

  const faults = tried.flatMap((peer, index) => {
    const trial = trials[index]!
    if (trial.fault === undefined) {
      if (!hasSeedElsewhere || !peer.addresses.every(isLoopback)) return []
      return warn(`${nameOf(peer)} advertises only loopback, so other machines cannot call it. Give it --listen.`)
    }
    if (!remaining.has(peer.id)) return []
    if (alive.has(peer.id)) return fail(describeUnreachable(peer, trial))
    const guess = trial.fault === 'silent' ? 'Is it frozen, or cut off?' : 'Did it crash?'
    return warn(`${nameOf(peer)} went with no goodbye: ${placesOf(trial)} ${trial.explanation}. ${guess}`)
  })
  const reached = tried.filter((_, index) => trials[index]!.fault === undefined)
  const untried =
    wanted.length > tried.length ? ` The other ${wanted.length - tried.length} were not tried; name one with --to.` : ''
  const summary =
    reached.length > 0 ? [ok(`Dialled ${reached.length} of ${counted(tried.length, 'node')}.${untried}`)] : []
  if (to !== undefined && wanted.length === 0) faults.push(fail(`No node of "${to}" is known in this team.`))
  return { findings: [...summary, ...faults, ...checkInvites(withoutCommands(after.peers, node))], reached }
}
