/** Unfinished tasks, and dead letters. */
import { parse, stringify } from 'lossless-json'
import { useState } from 'preact/hooks'
import { counted } from '../../common/words.ts'
import type { Detail, TaskRow, TeamView } from '../view.ts'
import { operate, operateAsText } from './api.ts'
import { matches, moment } from './format.ts'
import { linkTo } from './hooks.ts'
import { totalOf } from './overview.tsx'
import {
  Action,
  CapabilityLink,
  Card,
  Choices,
  Code,
  Empty,
  figure,
  Filter,
  State,
  Table,
  text,
  TraceLink,
  Unasked,
  Who,
  type ViewProps
} from './parts.tsx'

const act = (action: string, { id, node }: TaskRow, more = {}) => operate(action, { id, ...more }, node.id)

/** The list may have moved under the pointer, so each question says which task was hit. */
const nameOf = ({ id, capability }: TaskRow) => `the task ${id} of ${capability}`

function Cause({ task }: { task: TaskRow }) {
  const [input, setInput] = useState<string>()
  const inspect = async () => {
    const letter = parse(await operateAsText('dead.inspect', { id: task.id }, task.node.id)) as { input?: unknown }
    setInput(stringify(letter.input, undefined, 2) ?? 'It has no input.')
  }
  return (
    <div class="stack prose">
      <p>
        <State state="dead">{task.error?.code}</State> <small>outcome: {task.error?.outcome}</small>
      </p>
      <p>{task.error?.message}</p>
      {input === undefined ? (
        <div>
          <Action act={inspect}>Show input</Action>
        </div>
      ) : (
        <Code text={input} />
      )}
    </div>
  )
}

function Remedies({ task }: { task: TaskRow }) {
  const force = task.error?.outcome === 'unknown'
  const risk = force ? ' It may have run already, and would then run twice.' : ''
  return (
    <div class="row">
      <Action
        kind="primary"
        question={`Replay ${nameOf(task)}?${risk}`}
        act={() => act('dead.replay', task, { force })}
      >
        Replay
      </Action>
      <Action
        kind="danger"
        question={`Delete ${nameOf(task)}, and its input, for good?`}
        act={() => act('dead.discard', task)}
      >
        Discard
      </Action>
    </div>
  )
}

const SHARED = [
  text<TaskRow>('Task', ({ id }) => (
    <span class="folded">
      <TraceLink id={id} />
    </span>
  )),
  text<TaskRow>('Sent', ({ sentAt }) => moment(sentAt)),
  text<TaskRow>('Capability', ({ capability }) => <CapabilityLink name={capability} />),
  text<TaskRow>('Sender', ({ node }) => <Who {...node} />)
]

function Progress({ task: { id, state, isAsking }, team }: { task: TaskRow; team: TeamView }) {
  if (!team.approvals.some(({ call }) => call === id))
    return <State state={state}>{isAsking ? 'asks a question' : state}</State>
  return (
    <a href={linkTo('approvals')}>
      <State state="waiting">awaits approval</State>
    </a>
  )
}

const unfinishedColumns = (team: TeamView) => [
  ...SHARED,
  text<TaskRow>('Provider', ({ provider }) => (provider ? <Who {...provider} /> : '–')),
  text<TaskRow>('State', (task) => <Progress task={task} team={team} />),
  figure<TaskRow>('Attempts', ({ attempts }) => attempts),
  figure<TaskRow>('Action', (task) => (
    <Action kind="danger" question={`Cancel ${nameOf(task)}?`} act={() => act('task.cancel', task)}>
      Cancel
    </Action>
  ))
]

const DEAD = [
  ...SHARED,
  text<TaskRow>('Cause', (task) => <Cause task={task} />),
  text<TaskRow>('Actions', (task) => <Remedies task={task} />)
]

export function Tasks({ team, detail, place: [section] }: ViewProps) {
  const [filter, setFilter] = useState('')
  const list = (detail as Detail<'dead' | 'unfinished'> | undefined)?.list
  const isDead = section === 'dead'
  const [unfinished, dead] = [totalOf(team, 'unfinishedTasks'), totalOf(team, 'deadLetters')]
  const rows = list?.rows.filter((task) => matches(filter, task.id, task.capability, task.node.agent)) ?? []
  const more = (isDead ? dead : unfinished) - (list?.rows.length ?? 0)
  const choices: Array<[string, string]> = [
    [`Unfinished (${unfinished})`, linkTo('tasks')],
    [`Dead letters (${dead})`, linkTo('tasks', 'dead')],
    ['Recent', linkTo('traces', 'tasks')]
  ]
  const none = isDead ? 'No dead letters' : 'No unfinished tasks'
  return (
    <Card
      title={<Choices choices={choices} chosen={Number(isDead)} />}
      aside={<Filter label="Filter tasks" value={filter} onChange={setFilter} />}
    >
      {rows.length > 0 ? (
        <Table key={section} rows={rows} columns={isDead ? DEAD : unfinishedColumns(team)} keyOf={({ id }) => id} />
      ) : (
        <Empty title={filter ? 'No task matches' : !list || more > 0 ? 'Asking the nodes…' : none} />
      )}
      {rows.length > 0 && more > 0 && (
        <p class="note">
          Not listed: {counted(more, 'task')}. <code>{isDead ? 'reach dead' : 'reach tasks'}</code> has them all.
        </p>
      )}
      <Unasked count={list?.unasked} />
    </Card>
  )
}
