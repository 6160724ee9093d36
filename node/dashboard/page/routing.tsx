/** Where one node would send a call now, and why. */
import type { Explanation } from 'agent-reach'
import { useState } from 'preact/hooks'
import type { TeamView } from '../view.ts'
import { operate } from './api.ts'
import { byName, number, percent, shortId } from './format.ts'
import { useLoaded } from './hooks.ts'
import { Card, Fault, figure, Table, text, Who } from './parts.tsx'

type Candidate = Explanation['candidates'][number]

const AGAIN_MS = 5000
const PARTS = ['weight', 'zone', 'cost', 'success', 'load', 'speed'] as const

const COLUMNS = [
  text<Candidate>('Provider', (candidate) => <Who {...candidate} />),
  text<Candidate>('Share of calls', ({ share }) => (
    <>
      <meter value={share} aria-hidden /> {percent(share)}
    </>
  )),
  figure<Candidate>('Score', ({ score }) => number(score)),
  ...PARTS.map((part, at) => figure<Candidate>(`${at === 0 ? '=' : '×'} ${part}`, ({ parts }) => number(parts[part])))
]

export function Routing({ team, capability }: { team: TeamView; capability: string }) {
  const [caller, setCaller] = useState(team.self.id)
  const { value, error } = useLoaded(
    `${caller} ${capability}`,
    (signal) => operate<Explanation>('explain', { capability }, caller, signal),
    () => AGAIN_MS
  )
  const chooser = (
    <label class="row">
      As seen by
      <select value={caller} onChange={({ currentTarget }) => setCaller(currentTarget.value)}>
        <option value={team.self.id}>this dashboard</option>
        {team.nodes
          .toSorted((a, b) => byName(a.agent, b.agent))
          .map(({ id, agent }) => (
            <option key={id} value={id}>
              {agent} {shortId(id)}
            </option>
          ))}
      </select>
    </label>
  )
  return (
    <Card title="Routing" aside={chooser}>
      <Fault error={error} />
      {value?.candidates.length ? <Table rows={value.candidates} columns={COLUMNS} keyOf={({ id }) => id} /> : null}
      {value?.leftOut.map((provider) => (
        <p class="note">
          <Who {...provider} /> is left out: it {provider.reason}.
        </p>
      ))}
      {value?.notes.map((note) => (
        <p class="note">{note}</p>
      ))}
    </Card>
  )
}
