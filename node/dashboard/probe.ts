/** What one node said when it was last asked. Its answers are checked, so that one odd node cannot break the page. */
import { approvalSchema, metricsSchema, type NodeMetrics, type ReachNode } from 'agent-reach'
import { z } from 'zod'
import { isReachError, messageOf } from '../failure.ts'
import { formatJson } from '../json.ts'
import { listAt, MOST_ROWS, type Ask, type ListName, type Row } from './lists.ts'
import { activityBetween, type Activity } from './rates.ts'
import type { ApprovalRow, Instance } from './view.ts'

export type Asker = Pick<ReachNode, 'id' | 'name' | 'team' | 'call'>

const ANSWER_MS = 4000
/** A long backlog makes a list costly, so it rests for this many times as long as it took. */
const REST = 10
/** Over less, the traffic of agents that call now and then would flicker. */
const WINDOW_MS = 10_000
const MOST_READINGS = 12
const SILENCES = new Set(['UNREACHABLE', 'DEADLINE', 'NO_PROVIDER'])
const approvalsSchema = z.object({ approvals: z.array(approvalSchema) })

export class Probe {
  readonly instance: Instance
  askedAt = -Infinity
  isBusy = false
  metrics: NodeMetrics | undefined
  activity: Activity | undefined
  fault: { message: string; isSilence: boolean } | undefined
  approvals: ApprovalRow[] = []
  approvalCount = 0
  /** One that could not be had has no rows. */
  lists = new Map<ListName, { rows: Row[] | undefined; restsUntil: number }>()

  private readings: NodeMetrics[] = []

  constructor({ id, agent }: Instance) {
    this.instance = { id, agent }
  }

  async read(node: Asker, wanted: ReadonlySet<ListName>, signal: AbortSignal): Promise<void> {
    const options = { to: this.instance.id, timeoutMs: ANSWER_MS, attempts: 1, waitForProvider: false, signal }
    const ask: Ask = (action, input) => node.call(action, input, options)
    try {
      // A node does not get to say who it is.
      const metrics = { ...metricsSchema.parse(await ask('reach.metrics')), ...this.instance }
      this.take(metrics)
      this.fault = undefined
      await this.readApprovals(ask)
      for (const name of this.lists.keys()) if (!wanted.has(name)) this.lists.delete(name)
      for (const name of wanted) await this.readList(name, ask, metrics)
    } catch (error) {
      this.forget()
      const message = error instanceof z.ZodError ? 'Its answer has a form that is not known here.' : messageOf(error)
      this.fault = { message, isSilence: isReachError(error) && SILENCES.has(error.code) }
    }
  }

  forget(): void {
    this.metrics = this.activity = this.fault = undefined
    this.readings = []
    this.approvals = []
    this.approvalCount = 0
    this.lists = new Map()
  }

  private take(metrics: NodeMetrics): void {
    const recent = this.readings.filter(
      ({ incarnation, uptimeMs }) => incarnation === metrics.incarnation && metrics.uptimeMs - uptimeMs < WINDOW_MS
    )
    const earlier = recent[0] ?? this.metrics
    this.activity = earlier && activityBetween(earlier, metrics)
    this.metrics = metrics
    this.readings = [...recent, metrics].slice(-MOST_READINGS)
  }

  private async readList(name: ListName, ask: Ask, metrics: NodeMetrics): Promise<void> {
    const startedAt = performance.now()
    if (startedAt < (this.lists.get(name)?.restsUntil ?? 0)) return
    const rows = await listAt(name, ask, metrics).catch(() => undefined)
    this.lists.set(name, { rows, restsUntil: startedAt + REST * (performance.now() - startedAt) })
  }

  private async readApprovals(ask: Ask): Promise<void> {
    const { approvals } = approvalsSchema.parse(await ask('reach.approvals.list'))
    const known = new Map(this.approvals.map(({ id, since }) => [id, since]))
    this.approvalCount = approvals.length
    this.approvals = approvals.slice(0, MOST_ROWS).map(({ input, ...approval }) => ({
      ...approval,
      node: this.instance,
      since: known.get(approval.id) ?? performance.now() - approval.waitedMs,
      input: input === undefined ? undefined : formatJson(input, 2)
    }))
  }
}
