import type { CapabilityInfo, ProviderInfo } from 'agent-reach'
import { useState } from 'preact/hooks'
import { counted } from '../../common/words.ts'
import type { Figures } from '../view.ts'
import { request } from './api.ts'
import { byName, duration, matches, percent, perSecond } from './format.ts'
import { useLoaded } from './hooks.ts'
import {
  CapabilityLink,
  Card,
  Code,
  Empty,
  Fault,
  figure,
  Filter,
  State,
  Table,
  text,
  Who,
  type ViewProps
} from './parts.tsx'
import { Plots } from './plots.tsx'
import { Routing } from './routing.tsx'
import { TryCall } from './try-call.tsx'

const AGAIN_MS = 4000
const MOST_SHOWN = 300

type Row = CapabilityInfo & Partial<Figures>

/** From the catalog of the dashboard's own node. */
export const useCapabilities = () =>
  useLoaded(
    'capabilities',
    (signal) => request<CapabilityInfo[]>('v1/capabilities', { signal }),
    () => AGAIN_MS
  )

const COLUMNS = [
  text<Row>('Capability', ({ name }) => <CapabilityLink name={name} />),
  text<Row>('Description', ({ description }) => <span class="prose">{description}</span>),
  figure<Row>('Providers', ({ providers }) => providers.length || <State state="failed">none</State>),
  figure<Row>('Calls', ({ rate }) => perSecond(rate ?? 0)),
  figure<Row>('Success', ({ success }) => percent(success)),
  figure<Row>('p50', ({ p50Ms }) => duration(p50Ms)),
  figure<Row>('p99', ({ p99Ms }) => duration(p99Ms))
]

const PROVIDER_COLUMNS = [
  text<ProviderInfo>('Provider', (provider) => <Who {...provider} />),
  text<ProviderInfo>('State', ({ unavailable }) => (
    <>
      <State state={unavailable?.state ?? 'ready'} /> {unavailable?.reason}
    </>
  )),
  text<ProviderInfo>('Version', ({ version }) => version ?? '–'),
  text<ProviderInfo>('Idempotent', ({ idempotent }) => (idempotent ? 'yes' : 'no')),
  text<ProviderInfo>(
    'Tags',
    ({ tags }) =>
      Object.entries(tags)
        .map((tag) => tag.join('='))
        .join(', ') || '–'
  ),
  figure<ProviderInfo>('Weight', ({ weight }) => weight),
  figure<ProviderInfo>('At once', ({ concurrency }) => concurrency)
]

const Schema = ({ title, schema }: { title: string; schema: unknown }) => (
  <>
    <h3>{title}</h3>
    {schema === undefined ? <p class="note">Any value.</p> : <Code text={JSON.stringify(schema, undefined, 2)} />}
  </>
)

function Capability({ team, detail, capability }: Omit<ViewProps, 'place'> & { capability: CapabilityInfo }) {
  const { name, description, aliases, warnings, providers } = capability
  const sorted = providers.toSorted((a, b) => byName(a.agent, b.agent))
  return (
    <>
      <div>
        <h1>{name}</h1>
        <p class="prose">{description}</p>
        {aliases && <p class="note">Also called {aliases.join(', ')}.</p>}
        {warnings?.map((warning) => (
          <p class="fault">{warning}</p>
        ))}
      </div>
      <Plots history={detail?.history} />
      <div class="pair">
        <TryCall capability={{ ...capability, providers: sorted }} />
        <Card title="Schemas">
          <Schema title="Input" schema={capability.input} />
          <Schema title="Output" schema={capability.output} />
        </Card>
      </div>
      <Card title="Providers">
        {sorted.length > 0 ? (
          <Table rows={sorted} columns={PROVIDER_COLUMNS} keyOf={({ id }) => id} />
        ) : (
          <Empty title="No agent in reach provides it" />
        )}
      </Card>
      <Routing team={team} capability={name} />
    </>
  )
}

export function Capabilities({ team, detail, place: [name] }: ViewProps) {
  const [filter, setFilter] = useState('')
  const { value: offered, error } = useCapabilities()
  if (!offered) return error ? <Fault error={error} /> : <Empty title="Loading…" />
  const unprovided = (name: string): Row => ({ name, description: '', providers: [] })
  const all = new Map<string, Row>(offered.map((capability) => [capability.name, capability]))
  if (name) return <Capability key={name} team={team} detail={detail} capability={all.get(name) ?? unprovided(name)} />

  // A name that is called and has no provider is what an operator most needs to see.
  for (const figures of team.capabilities)
    all.set(figures.name, { ...(all.get(figures.name) ?? unprovided(figures.name)), ...figures })
  const rows = [...all.values()]
    .filter((row) => matches(filter, row.name, row.description))
    .toSorted((a, b) => byName(a.name, b.name))
  return (
    <Card title="Capabilities" aside={<Filter label="Filter capabilities" value={filter} onChange={setFilter} />}>
      {rows.length > 0 ? (
        <Table rows={rows.slice(0, MOST_SHOWN)} columns={COLUMNS} keyOf={(row) => row.name} />
      ) : (
        <Empty title={filter ? 'No capability matches' : 'Nothing is on offer'} />
      )}
      {rows.length > MOST_SHOWN && (
        <p class="note">{counted(rows.length - MOST_SHOWN, 'other')} can be found with the filter.</p>
      )}
    </Card>
  )
}
