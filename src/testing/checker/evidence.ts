/** A history, indexed. It works out for itself which calls ask for the same work, and takes no node's word for it. */
import type { CallRecord, History, RunRecord } from '../history.ts'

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
  found: Array<{ at: number; message: string; calls: CallRecord[]; excuse?: string }>
}

export class Evidence {
  readonly history: History
  readonly works: Work[]
  private readonly callsById = new Map<string | undefined, CallRecord>()
  private readonly runsByCall = new Map<string | undefined, RunRecord[]>()

  constructor(history: History) {
    this.history = history
    // A handler that threw `not-run` has said that it did nothing.
    for (const run of history.runs.filter(({ end }) => !end || end.ok || end.outcome !== 'not-run')) {
      if (!this.runsByCall.get(run.call)?.push(run)) this.runsByCall.set(run.call, [run])
    }
    const works = new Map<string, Work>()
    const names = new Map<string, string>()
    const made = new Map<string, number>()
    for (const call of history.calls) {
      const { id, agent, capability, key, to, input, parent = -1 } = call
      if (id === undefined) continue
      const outer = history.runs[parent]
      let name = id
      if (key !== undefined) name = JSON.stringify([agent, capability, key])
      else if (outer?.idempotent) {
        // Two calls alike in one run are two pieces of work. Each is repeated by its twin in another run.
        const nested = [capability, to, input].join(' ')
        const count = (made.get(`${parent} ${nested}`) ?? 0) + 1
        made.set(`${parent} ${nested}`, count)
        name = `${names.get(outer.call) ?? outer.key ?? outer.call} ${nested} ${count}`
      }
      names.set(id, name)
      this.callsById.set(id, call)
      const work = works.get(name) ?? { isKeyed: key !== undefined, calls: [], runs: [] }
      work.calls.push(call)
      work.runs.push(...this.runsOf(call))
      work.isKeyed ||= work.runs.some((run) => !run.idempotent) && name !== id
      works.set(name, work)
    }
    this.works = [...works.values()]
    for (const { runs } of this.works) runs.sort((a, b) => a.startedAt - b.startedAt)
  }

  /** Leaves out those that did nothing. */
  runsOf(call: CallRecord): RunRecord[] {
    return this.runsByCall.get(call.id) ?? []
  }

  callOf(run: RunRecord): CallRecord | undefined {
    return this.callsById.get(run.call)
  }
}

export const seconds = (ms: number) => `${(ms / 1000).toFixed(3)} s`

export function describeCall({ capability, key, node, startedAt }: CallRecord): string {
  const under = key === undefined ? '' : ` with the key ${JSON.stringify(key)}`
  return `the call of "${capability}"${under} from "${node}" at ${seconds(startedAt)}`
}

export function describeRun({ node, startedAt }: RunRecord): string {
  return `at "${node}" at ${seconds(startedAt)}`
}
