/** A history, indexed. It works out for itself which calls ask for the same work, and takes no node's word for it. */
import { groupBy } from '../../protocol/collections.ts'
import type { CallRecord, Fingerprint, History, RunRecord, Sending } from '../history.ts'
import { storiesOf, type TaskStory } from './task-evidence.ts'

/** The calls that must share one result, and the runs that they led to. */
export interface Work {
  /** The calls share a key, given or derived. */
  isKeyed: boolean
  calls: CallRecord[]
  runs: RunRecord[]
}

/** What one rule makes of a history. A finding with an excuse is within a limit that the promise states. */
export interface Findings {
  checked: number
  found: Array<{ at: number; message: string; calls: Array<{ id?: string }>; excuse?: string }>
}

const placeOf = (capability: string, value: Fingerprint = '') => `${capability} ${value}`

/** A run has no fingerprint where a schema may have changed the value, and then it fits any. */
function fitting(index: Map<string, RunRecord[]>, capability: string, value: Fingerprint): RunRecord[] {
  return [value, undefined].flatMap((one) => index.get(placeOf(capability, one)) ?? [])
}

export class Evidence {
  readonly history: History
  readonly works: Work[]
  readonly tasks: TaskStory[]
  private readonly callsById = new Map<string | undefined, CallRecord>()
  private readonly tasksById: Map<string | undefined, TaskStory>
  private readonly runsByCall: Map<string | undefined, RunRecord[]>
  private readonly runsByInput: Map<string, RunRecord[]>
  private readonly runsByResult: Map<string, RunRecord[]>

  constructor(history: History) {
    this.history = history
    // A handler that threw `not-run` has said that it did nothing.
    const deeds = history.runs.filter(({ end }) => !end || end.ok || end.outcome !== 'not-run')
    this.runsByCall = groupBy(deeds, ({ call }) => call)
    this.runsByInput = groupBy(history.runs, ({ capability, input }) => placeOf(capability, input))
    this.runsByResult = groupBy(history.runs, ({ capability, end }) => (end?.ok ? placeOf(capability, end.result) : ''))
    const works = new Map<string, Work>()
    const names = new Map<string, string>()
    const made = new Map<string, number>()
    const sharedName = ({ agent, capability, key, to, input, parent = -1 }: Sending) => {
      if (key !== undefined) return JSON.stringify([agent, capability, key])
      const outer = history.runs[parent]
      if (!outer?.idempotent) return undefined
      // Two calls alike in one run are two pieces of work. Each is repeated by its twin in another run.
      const nested = [capability, to, input].join(' ')
      const count = (made.get(`${parent} ${nested}`) ?? 0) + 1
      made.set(`${parent} ${nested}`, count)
      // A user's key belongs to the calling agent, and a derived one to nobody.
      const outerKey = outer.key?.startsWith('a-') ? `${outer.caller} ${outer.key}` : outer.key
      return `${names.get(outer.call) ?? outerKey ?? outer.call} ${nested} ${count}`
    }
    for (const call of history.calls) {
      const { id, key } = call
      if (id === undefined) continue
      const name = sharedName(call) ?? id
      names.set(id, name)
      this.callsById.set(id, call)
      const work = works.get(name) ?? { isKeyed: key !== undefined, calls: [], runs: [] }
      work.calls.push(call)
      work.runs.push(...this.runsOf(call))
      work.isKeyed ||= work.runs.some((run) => !run.idempotent) && name !== id
      works.set(name, work)
    }
    this.tasks = storiesOf(history, sharedName, (task) => this.runsOf(task))
    this.tasksById = new Map(this.tasks.map((story) => [story.id, story]))
    this.works = [...works.values()]
    for (const { runs } of this.works) runs.sort((a, b) => a.startedAt - b.startedAt)
  }

  /** Leaves out those that did nothing. */
  runsOf(call: { id?: string }): RunRecord[] {
    return this.runsByCall.get(call.id) ?? []
  }

  /** The runs of each id that belongs to no recorded call or task. */
  unclaimedRuns(): RunRecord[][] {
    return [...this.runsByCall].flatMap(([id, runs]) =>
      this.callsById.has(id) || this.tasksById.has(id) ? [] : [runs]
    )
  }

  runsThatTook(capability: string, input: Fingerprint): RunRecord[] {
    return fitting(this.runsByInput, capability, input)
  }

  runsThatGave(capability: string, result: Fingerprint): RunRecord[] {
    return fitting(this.runsByResult, capability, result)
  }

  taskOf(id: string | undefined): TaskStory | undefined {
    return this.tasksById.get(id)
  }

  callOf(run: { call?: string }): CallRecord | undefined {
    return this.callsById.get(run.call)
  }
}

export const seconds = (ms: number) => `${(ms / 1000).toFixed(3)} s`

function describeSending(kind: string, { capability, key, node, startedAt }: Sending): string {
  const under = key === undefined ? '' : ` with the key ${JSON.stringify(key)}`
  return `the ${kind} "${capability}"${under} from "${node}" at ${seconds(startedAt)}`
}

export const describeCall = (call: CallRecord) => describeSending('call of', call)
export const describeTask = ({ first }: TaskStory) => describeSending('task', first)

export function describeRun({ node, startedAt }: RunRecord): string {
  return `at "${node}" at ${seconds(startedAt)}`
}
