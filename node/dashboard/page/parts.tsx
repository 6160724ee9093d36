/** The pieces that several views share. Preact writes every string as text, never as markup. */
import type { ComponentChildren } from 'preact'
import { useState } from 'preact/hooks'
import { counted } from '../../common/words.ts'
import type { Detail, Instance, TeamView } from '../view.ts'
import { Problem, unmasked } from './api.ts'
import { shortId } from './format.ts'
import { linkTo } from './hooks.ts'

export interface ViewProps {
  team: TeamView
  detail: Detail | undefined
  /** The parts of the address after the view's name. */
  place: string[]
}

interface Parent {
  children?: ComponentChildren
}

export function Card({ title, aside, children }: Parent & { title: ComponentChildren; aside?: ComponentChildren }) {
  return (
    <section class="card">
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  )
}

export function Empty({ title, children }: Parent & { title: string }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  )
}

const TONES = new Map([
  ...['up', 'ok', 'ready', 'closed'].map((state) => [state, 'good'] as const),
  ...['draining', 'not-ready', 'waiting', 'half-open', 'interrupted'].map((state) => [state, 'warn'] as const),
  ...['lost', 'failed', 'dead'].map((state) => [state, 'bad'] as const)
])

/** From this share of failures on, work is drawn as failing. */
export const FAILING = 0.05

export const toneOf = (state: string) => TONES.get(state) ?? 'info'

export function State({ state, children }: Parent & { state: string }) {
  return <span class={`state ${toneOf(state)}`}>{children ?? (state === 'lost' ? 'out of reach' : state)}</span>
}

export function Who({ agent, id }: Instance) {
  return (
    <span class="who">
      <a href={linkTo('agents', agent)}>{agent}</a> <small title={id}>{shortId(id)}</small>
    </span>
  )
}

export const CapabilityLink = ({ name }: { name: string }) => <a href={linkTo('capabilities', name)}>{name}</a>

/** Whole, as one node's ids differ only in the middle. */
export const TraceLink = ({ id }: { id: string }) => (
  <a class="mono" href={linkTo('trace', id)}>
    {id}
  </a>
)

const MOST_CHARACTERS = 200_000

export function Code({ text }: { text: string }) {
  const more = text.length - MOST_CHARACTERS
  return (
    <>
      <pre tabIndex={0}>{unmasked(text.slice(0, MOST_CHARACTERS))}</pre>
      {more > 0 && <p class="fault">The last {counted(more, 'character')} of it are not shown.</p>}
    </>
  )
}

export function Fault({ error }: { error: Error | undefined }) {
  if (!error) return null
  return (
    <p class="fault" role="alert">
      {error instanceof Problem && <strong>{error.code}: </strong>}
      {error.message}
    </p>
  )
}

export interface Column<Row> {
  title: string
  cell: (row: Row) => ComponentChildren
  isNumber?: boolean
}

export const text = <Row,>(title: string, cell: Column<Row>['cell']): Column<Row> => ({ title, cell })
export const figure = <Row,>(title: string, cell: Column<Row>['cell']): Column<Row> => ({ title, cell, isNumber: true })

interface TableProps<Row> {
  rows: readonly Row[]
  columns: Array<Column<Row>>
  keyOf: (row: Row) => string
}

export function Table<Row>({ rows, columns, keyOf }: TableProps<Row>) {
  const classOf = ({ isNumber }: Column<Row>) => (isNumber ? 'number' : undefined)
  return (
    <div class="scrolls">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th class={classOf(column)}>{column.title}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map((column) => (
                <td class={classOf(column)}>{column.cell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  )
}

export function Filter({ label, value, onChange }: { label: string; value: string; onChange: (text: string) => void }) {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={`${label}  ( / )`}
      value={value}
      onInput={({ currentTarget }) => onChange(currentTarget.value)}
    />
  )
}

export function Choices({ choices, chosen }: { choices: Array<[label: string, link: string]>; chosen: number }) {
  return (
    <div class="choices">
      {choices.map(([label, link], at) => (
        <a href={link} aria-current={at === chosen}>
          {label}
        </a>
      ))}
    </div>
  )
}

/** A list with a part missing must not pass for the whole. */
export function Unasked({ count }: { count: number | undefined }) {
  return count ? (
    <p class="note">No answer so far from {counted(count, 'node')}, so this list may be incomplete.</p>
  ) : null
}

/** Runs one action at a time, and keeps its failure. */
export function useAction() {
  const [{ isBusy, error }, setState] = useState<{ isBusy?: boolean; error?: Error }>({})
  const run = (action: () => Promise<unknown>) => {
    if (isBusy) return
    setState({ isBusy: true })
    action().then(
      () => setState({}),
      (error: Error) => setState({ error })
    )
  }
  return { isBusy, error, run }
}

interface ActionProps extends Parent {
  act: () => Promise<unknown>
  /** Asked first, for what cannot be undone. */
  question?: string | undefined
  kind?: 'primary' | 'danger'
}

/** A disabled button would lose the keyboard's focus, so a busy one only says that it is. */
export function Action({ act, question, kind, children }: ActionProps) {
  const { isBusy, error, run } = useAction()
  const onClick = () => (isBusy || (question && !confirm(question)) ? undefined : run(act))
  return (
    <>
      <button type="button" class={kind} aria-disabled={isBusy} onClick={onClick}>
        {children}
      </button>
      <Fault error={error} />
    </>
  )
}

export function Form({
  onSubmit,
  children,
  ...rest
}: Parent & { onSubmit: (field: (name: string) => string) => void; class?: string }) {
  const submit = (event: SubmitEvent) => {
    event.preventDefault()
    const data = new FormData(event.currentTarget as HTMLFormElement)
    onSubmit((name) => ((data.get(name) as string | null) ?? '').trim())
  }
  return (
    <form {...rest} onSubmit={submit}>
      {children}
    </form>
  )
}
