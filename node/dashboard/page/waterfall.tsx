/** One trace: a bar for each span, and each step in words. */
import type { Trace, TraceSpan } from 'agent-reach'
import { counted } from '../../common/words.ts'
import { operate } from './api.ts'
import { duration, moment, shortId } from './format.ts'
import { useLoaded } from './hooks.ts'
import { Card, Empty, Fault, figure, State, Table, text, toneOf, Who, type ViewProps } from './parts.tsx'

const AGAIN_MS = 3000
const DEEPEST_INDENT = 12

type Step = Trace['steps'][number] & { key: string; of: TraceSpan | undefined }

const STEP_COLUMNS = [
  figure<Step>('At', ({ atMs }) => duration(atMs)),
  text<Step>('Node', ({ of }) => of && <Who {...of.node} />),
  text<Step>('Capability', ({ of }) => of?.capability),
  text<Step>('What happened', (step) => <span class="prose">{step.text}</span>)
]

function Waterfall({ spans }: Pick<Trace, 'spans'>) {
  const wholeMs = Math.max(0.001, ...spans.map(({ startMs, durationMs }) => startMs + durationMs))
  const share = (ms: number) => `${(100 * ms) / wholeMs}%`
  return (
    <ol class="waterfall">
      <li class="scale" aria-hidden>
        <span />
        <span class="track">
          {[0, 0.25, 0.5, 0.75, 1].map((part) => (
            <small>{duration(part * wholeMs)}</small>
          ))}
        </span>
      </li>
      {spans.map((span) => (
        <li>
          <span style={{ paddingLeft: `${Math.min(span.depth, DEEPEST_INDENT) * 14}px` }}>
            <strong>{span.node.agent}</strong> <small>{shortId(span.node.id)}</small>{' '}
            {{ job: 'runs', call: 'calls', notify: 'notifies', task: 'sends' }[span.kind]} {span.capability}{' '}
            {span.partner && <small>(partner {span.partner}) </small>}
            {span.state !== 'ok' && <State state={span.state}>{span.code ?? span.state}</State>}
          </span>
          <span class="track">
            <span
              class={`bar ${span.state === 'ok' ? 'info' : toneOf(span.state)} ${span.kind} ${span.state}`}
              style={{ marginLeft: share(span.startMs), width: share(span.durationMs) }}
            />
          </span>
          <span class="number">{duration(span.durationMs)}</span>
        </li>
      ))}
    </ol>
  )
}

export function OneTrace({ place: [id = ''] }: ViewProps) {
  const { value: trace, error } = useLoaded(
    id,
    (signal) => operate<Trace>('trace', { id }, undefined, signal),
    ({ value }) => (value?.state === 'open' ? AGAIN_MS : undefined)
  )
  const heading = (
    <h1>
      Trace <span class="mono">{trace?.traceId ?? id}</span>
    </h1>
  )
  if (!trace)
    return (
      <>
        {heading}
        {error ? <Fault error={error} /> : <Empty title="Asking the nodes…" />}
      </>
    )
  const steps = trace.steps.map((step, at) => ({ ...step, key: String(at), of: trace.spans[step.span] }))
  const facts = (
    <p class="facts">
      <span>{moment(trace.startedAt)}</span>
      <span>{duration(trace.durationMs)}</span>
      <span>{counted(trace.asked, 'node')} asked</span>
    </p>
  )
  return (
    <>
      {heading}
      <Fault error={error} />
      <Card title={<State state={trace.state} />} aside={facts}>
        <p class="verdict">{trace.verdict}</p>
        {trace.unasked.map((node) => (
          <p class="note">
            Could not ask <Who {...node} />: {node.reason}
          </p>
        ))}
        {trace.isCut && <p class="note">It has more spans than one trace shows.</p>}
        <Waterfall spans={trace.spans} />
      </Card>
      <Card title="Steps, in order of cause">
        <Table rows={steps} columns={STEP_COLUMNS} keyOf={({ key }) => key} />
      </Card>
    </>
  )
}
