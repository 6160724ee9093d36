import { counted, someOf } from '../../common/words.ts'
import type { Group, TeamView } from '../view.ts'
import { byName } from './format.ts'
import { linkTo } from './hooks.ts'
import { TeamMap } from './map.tsx'
import { Card, Empty, type ViewProps } from './parts.tsx'
import { Plots } from './plots.tsx'

const NAMES_SHOWN = 4

export const totalOf = ({ nodes }: TeamView, field: 'unfinishedTasks' | 'deadLetters' | 'running' | 'queued') =>
  nodes.reduce((sum, { load }) => sum + (load?.[field] ?? 0), 0)

const namesIn = ({ members }: Group) =>
  someOf([...new Set(members.map(({ agent }) => agent))].toSorted(byName), NAMES_SHOWN)

/** What is wrong with the network, in words. */
export function troublesOf({ groups, nodes, breaks, seedFaults }: TeamView): Array<[title: string, text: string]> {
  const sides = groups.filter(({ kind }) => kind === 'answering')
  const lost = groups.find(({ kind }) => kind === 'unreachable')
  const troubles: Array<[string, string]> = []
  if (seedFaults.length > 0) troubles.push(['The dashboard has reached no member.', `${seedFaults.join('; ')}.`])
  if (sides.length > 1) {
    const sizes = sides.map(({ members }) => members.length).join(' and ')
    troubles.push(['The team is partitioned.', `Sides of ${sizes} nodes answer here, but cannot reach each other.`])
  } else if (breaks.length > 0) {
    troubles.push(['Some nodes cannot reach each other.', 'The dashed lines on the map show which.'])
  }
  if (lost) {
    const title = `${lost.members.length} of ${counted(nodes.length, 'node')} out of reach.`
    troubles.push([title, `${namesIn(lost)}: crashed, or cut off from here by a partition.`])
  }
  return troubles
}

export function Overview({ team, detail }: ViewProps) {
  const agents = new Set(team.nodes.map(({ agent }) => agent))
  const counts = (
    <p class="facts">
      <a href={linkTo('agents')}>
        {counted(agents.size, 'agent')} on {counted(team.nodes.length, 'node')}
      </a>
      <span>{totalOf(team, 'running')} running</span>
      <span>{totalOf(team, 'queued')} queued</span>
    </p>
  )
  if (team.nodes.length === 0) {
    return (
      <Card title="Map">
        <Empty title={`No agent of the team ${team.team} is running`}>
          Start one with <code>reach up</code> or <code>createNode()</code>, and it will appear here. If one is running,{' '}
          <code>reach doctor</code> says why it is not found.
        </Empty>
      </Card>
    )
  }
  return (
    <>
      <Plots history={detail?.history} />
      <Card title="Map" aside={counts}>
        <TeamMap team={team} />
      </Card>
    </>
  )
}
