/** The team's nodes, and an operator's hand on them. */
import type { ComponentChildren } from 'preact'
import { useState } from 'preact/hooks'
import type { NodeView } from '../view.ts'
import { operate } from './api.ts'
import { useCapabilities } from './capabilities.tsx'
import { byName, duration, matches, number, percent, perSecond } from './format.ts'
import {
  Action,
  CapabilityLink,
  Card,
  Empty,
  Fault,
  figure,
  Filter,
  Form,
  State,
  Table,
  text,
  useAction,
  Who,
  type ViewProps
} from './parts.tsx'

const LOAD = [
  figure<NodeView>('Served', ({ load }) => perSecond(load?.served.rate)),
  figure<NodeView>('Success', ({ load }) => percent(load?.served.success)),
  figure<NodeView>('p99', ({ load }) => duration(load?.served.p99Ms)),
  figure<NodeView>('Calls made', ({ load }) => perSecond(load?.called.rate)),
  figure<NodeView>('Running', ({ load }) => number(load?.running)),
  figure<NodeView>('Queued', ({ load }) => number(load?.queued)),
  figure<NodeView>('Up for', ({ load }) => duration(load?.uptimeMs))
]

const Fact = ({ name, children }: { name: string; children: ComponentChildren }) => (
  <div>
    <dt>{name}</dt>
    <dd>{children}</dd>
  </div>
)

function Controls({ node: { id, agent, state, weight } }: { node: NodeView }) {
  const { error, run } = useAction()
  const question = `Drain this instance of ${agent}? It takes no new work until it is resumed or restarted.`
  const isDraining = state === 'draining'
  return (
    <Form class="row" onSubmit={(field) => run(() => operate('weight', { weight: Number(field('weight')) }, id))}>
      <Action question={isDraining ? undefined : question} act={() => operate(isDraining ? 'resume' : 'drain', {}, id)}>
        {isDraining ? 'Resume' : 'Drain'}
      </Action>
      <input
        name="weight"
        aria-label="New weight"
        type="number"
        step="any"
        min={0}
        required
        defaultValue={String(weight)}
      />
      <button>Set weight</button>
      <Fault error={error} />
    </Form>
  )
}

function InstanceCard({ node, offers }: { node: NodeView; offers: string[] }) {
  const { id, state, reason, fault, tags, load } = node
  const title = (
    <>
      <State state={state} /> <span class="mono">{id}</span>
    </>
  )
  return (
    <Card title={title} aside={state !== 'lost' && <Controls node={node} />}>
      {(reason ?? fault) && <p class="note">{reason ?? fault}</p>}
      <dl>
        <Fact name="Weight">{node.weight}</Fact>
        {LOAD.map(({ title, cell }) => (
          <Fact name={title}>{cell(node)}</Fact>
        ))}
        {Object.entries(tags).map(([name, value]) => (
          <Fact name={name}>{value}</Fact>
        ))}
      </dl>
      {offers.length > 0 && (
        <p class="facts">
          Provides
          {offers.map((name) => (
            <CapabilityLink name={name} />
          ))}
        </p>
      )}
      {load?.breakers.map((breaker) => (
        <div class="row" key={breaker.id + breaker.capability}>
          <State state="failed">breaker open</State> It avoids <Who {...breaker} /> for
          <CapabilityLink name={breaker.capability} />
          <Action act={() => operate('breakers.reset', { provider: breaker.id, capability: breaker.capability }, id)}>
            Reset
          </Action>
        </div>
      ))}
    </Card>
  )
}

function Agent({ name, nodes }: { name: string; nodes: NodeView[] }) {
  const { value: capabilities = [] } = useCapabilities()
  const offersOf = ({ id }: NodeView) =>
    capabilities.filter(({ providers }) => providers.some((provider) => provider.id === id)).map((offer) => offer.name)
  return (
    <>
      <h1>{name}</h1>
      {nodes.length === 0 && (
        <Empty title="No instance of it is listed">It has left, or it is a partner's agent or this dashboard.</Empty>
      )}
      {nodes.map((node) => (
        <InstanceCard key={node.id} node={node} offers={offersOf(node)} />
      ))}
    </>
  )
}

export function Agents({ team, place: [name] }: ViewProps) {
  const [filter, setFilter] = useState('')
  const nodes = team.nodes.toSorted((a, b) => byName(a.agent, b.agent) || byName(a.id, b.id))
  if (name) return <Agent name={name} nodes={nodes.filter(({ agent }) => agent === name)} />
  const rows = nodes.filter(({ agent, id, state }) => matches(filter, agent, id, state))
  const columns = [
    text<NodeView>('Agent', (node) => <Who {...node} />),
    text<NodeView>('State', ({ state, load }) => (
      <>
        <State state={state} /> {load?.breakers.length ? <State state="failed">breaker open</State> : null}
      </>
    )),
    figure<NodeView>('Weight', ({ weight }) => weight),
    ...LOAD
  ]
  return (
    <Card title="Agents" aside={<Filter label="Filter agents" value={filter} onChange={setFilter} />}>
      {rows.length > 0 ? (
        <Table rows={rows} columns={columns} keyOf={({ id }) => id} />
      ) : (
        <Empty title={filter ? 'No agent matches' : 'No agent is running'} />
      )}
    </Card>
  )
}
