/** What the server sends to its pages. */
import type { Approval, NodeMetrics, PeerInfo, TaskStatus, TraceSummary } from 'agent-reach'

export interface Instance {
  id: string
  agent: string
}

/** All but `rate` are missing while no work ends. */
export interface Figures {
  /** Per second. */
  rate: number
  success?: number
  p50Ms?: number
  p99Ms?: number
}

export interface Point extends Figures {
  /** The dashboard's date, in milliseconds. */
  at: number
}

export interface NodeView extends Instance, Pick<PeerInfo, 'state' | 'reason' | 'weight' | 'tags'> {
  /** Why it gave no metrics when it was last asked. */
  fault?: string
  /** Missing until it has answered, and while it does not. */
  load?: Pick<NodeMetrics, 'uptimeMs' | 'unfinishedTasks' | 'deadLetters' | 'breakers'> & {
    served: Figures
    called: Figures
    running: number
    queued: number
  }
}

export interface Group {
  /** `answering`: its nodes answer the dashboard. More than one such group is a partition. */
  kind: 'answering' | 'unreachable' | 'partners'
  members: Instance[]
}

export interface Flow {
  from: string
  to: string
  rate: number
  failedRate: number
}

export interface Held {
  /** The node that has it. */
  node: Instance
}

/** `input` is JSON text, so that no digit is lost. `since` is fixed when it is first seen, to give a steady order. */
export type ApprovalRow = Omit<Approval, 'input'> & Held & { input?: string; since: number }
export type TaskRow = Omit<TaskStatus, 'asks'> & Held & { isAsking: boolean }
export type TraceRow = TraceSummary & Held

/** Those that are gathered only while a page shows them. */
export interface Lists {
  unfinished: TaskRow
  dead: TaskRow
  traces: TraceRow
  failedTraces: TraceRow
  taskTraces: TraceRow
}

export interface TeamView {
  team: string
  self: Instance
  /** The pause between two questions to one node. */
  everyMs: number
  /** Empty unless the dashboard has reached no member. */
  seedFaults: string[]
  nodes: NodeView[]
  groups: Group[]
  flows: Flow[]
  /** Pairs that both answer the dashboard, of which the first cannot reach the second. */
  breaks: Array<[string, string]>
  totals: Figures
  capabilities: Array<Figures & { name: string }>
  approvals: ApprovalRow[]
  approvalCount: number
}

/** The part that depends on what a page shows. */
export interface Detail<Name extends keyof Lists = keyof Lists> {
  history: Point[]
  list?: { name: Name; rows: Array<Lists[Name]>; unasked: number }
}
