import type { PeerInfo } from 'agent-reach'
import { isLoopback } from 'agent-reach/admin'
import { plainAddress } from '../cli/addresses.ts'
import { peersOf, throwIfCutOff, visit, type JoinOptions } from '../cli/join.ts'
import { jsonLines } from '../json.ts'
import { formatTable } from '../cli/table.ts'
import { note, print } from '../terminal.ts'

function addressOf({ addresses }: PeerInfo): string {
  const shown = addresses.find((address) => !isLoopback(address)) ?? addresses[0]
  if (shown === undefined) return '-'
  const relayed = addresses.find((address) => address !== shown && address.includes('/p2p-circuit'))
  const named = relayed ? [shown, relayed] : [shown]
  const more = addresses.length - named.length
  return named.map(plainAddress).join(', or ') + (more > 0 ? ` (+${more})` : '')
}

function tableOf(all: PeerInfo[]): string[] {
  const rows = all.map((peer) => [
    peer.agent,
    peer.state,
    String(peer.capabilities),
    addressOf(peer),
    peer.id,
    peer.reason ?? ''
  ])
  const hasNotes = all.some(({ reason }) => reason)
  return formatTable([['AGENT', 'STATE', 'OFFERS', 'ADDRESS', 'PEER ID', hasNotes ? 'NOTE' : ''], ...rows])
}

export function peers(agent: string | undefined, flags: JoinOptions & { from?: string; json?: true }): Promise<void> {
  return visit(flags, async (node) => {
    await throwIfCutOff(node)
    const known = await peersOf(node, flags.from)
    const all = [...known.peers, ...known.lost]
      .filter((peer) => peer.id !== node.id && [undefined, peer.agent, peer.id].includes(agent))
      .toSorted((a, b) => a.agent.localeCompare(b.agent, 'en', { numeric: true }) || (a.id < b.id ? -1 : 1))
    if (flags.json) print(jsonLines(all))
    else if (all.length > 0) print(tableOf(all))
    else
      note(
        `Found no ${agent ? `node of "${agent}"` : 'other node'} in the team ${node.team.name}. Try \`reach doctor\`.`
      )
  })
}
