/** The team's latest traces. */
import { useRef, useState } from 'preact/hooks'
import type { Detail, TraceRow } from '../view.ts'
import { duration, moment } from './format.ts'
import { linkTo } from './hooks.ts'
import {
  CapabilityLink,
  Card,
  Choices,
  Empty,
  figure,
  Form,
  State,
  Table,
  text,
  TraceLink,
  Unasked,
  Who,
  type ViewProps
} from './parts.tsx'

const SECTIONS = [
  { section: '', label: 'All', list: 'traces' },
  { section: 'failed', label: 'Failed', list: 'failedTraces' },
  { section: 'tasks', label: 'Tasks', list: 'taskTraces' }
] as const

export const sectionOf = (name: string | undefined) => SECTIONS.find(({ section }) => section === name) ?? SECTIONS[0]

/** A job is listed by its provider, and all else by its caller. */
const endsOf = ({ kind, node, peer }: TraceRow) => (kind === 'job' ? [peer, node] : [node, peer])

const COLUMNS = [
  text<TraceRow>('Trace', ({ traceId }) => <TraceLink id={traceId} />),
  text<TraceRow>('Started', ({ startedAt }) => moment(startedAt)),
  text<TraceRow>('Capability', ({ capability }) => <CapabilityLink name={capability} />),
  text<TraceRow>('Kind', ({ kind }) => kind),
  ...['From', 'To'].map((title, at) =>
    text<TraceRow>(title, (row) => {
      const end = endsOf(row)[at]
      return end ? <Who {...end} /> : '–'
    })
  ),
  text<TraceRow>('State', ({ state, code }) => <State state={state}>{code ?? state}</State>),
  figure<TraceRow>('Took', ({ durationMs }) => duration(durationMs))
]

/** Rows stand still under the pointer and the keyboard's focus, so that one can be opened. */
function SteadyTable({ rows }: { rows: TraceRow[] }) {
  const [isPointed, setIsPointed] = useState(false)
  const [isFocused, setIsFocused] = useState(false)
  const shown = useRef(rows)
  const isHeld = isPointed || isFocused
  if (!isHeld) shown.current = rows
  return (
    <div
      onPointerMove={() => setIsPointed(true)}
      onPointerLeave={() => setIsPointed(false)}
      onFocusIn={() => setIsFocused(true)}
      onFocusOut={({ currentTarget, relatedTarget }) =>
        setIsFocused(currentTarget.contains(relatedTarget as Node | null))
      }
    >
      <p class="note">{isHeld ? 'Held still while you point at it.' : 'Newest first.'}</p>
      <Table rows={shown.current} columns={COLUMNS} keyOf={({ traceId }) => traceId} />
    </div>
  )
}

export function Traces({ detail, place: [name] }: ViewProps) {
  const list = (detail as Detail<'traces'> | undefined)?.list
  const choices = SECTIONS.map(({ label, section }): [string, string] => [label, linkTo('traces', section)])
  const search = (
    <Form class="row" onSubmit={(field) => (location.hash = linkTo('trace', field('id')))}>
      <input type="search" name="id" required aria-label="Trace or task id" placeholder="Trace or task id  ( / )" />
      <button>Open</button>
    </Form>
  )
  return (
    <Card title={<Choices choices={choices} chosen={SECTIONS.indexOf(sectionOf(name))} />} aside={search}>
      <Unasked count={list?.unasked} />
      {list?.rows.length ? (
        <SteadyTable key={name} rows={list.rows} />
      ) : (
        <Empty title={list ? 'No traces so far' : 'Asking the nodes…'} />
      )}
    </Card>
  )
}
