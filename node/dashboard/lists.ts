/** How each list is had from one node, and how the nodes' lists become one. */
import { taskStatusSchema, traceSummarySchema, type NodeMetrics, type TaskState } from 'agent-reach'
import { z } from 'zod'
import { oneForEachTrace } from '../trace/merge.ts'
import type { Lists, TaskRow, TraceRow } from './view.ts'

export const MOST_ROWS = 200
const TASKS_PER_STATE = 100
const TRACES_PER_NODE = 25

export type ListName = keyof Lists
export type Row = Lists[ListName]
export type Ask = (action: string, input?: unknown) => Promise<unknown>

export const listNameSchema = z.enum(['unfinished', 'dead', 'traces', 'failedTraces', 'taskTraces'])

async function tasksOf(ask: Ask, { id, agent }: NodeMetrics, states: TaskState[]): Promise<TaskRow[]> {
  const rows = new Map<string, TaskRow>()
  for (const state of states) {
    const tasks = z.array(taskStatusSchema).parse(await ask('reach.tasks.list', { state, limit: TASKS_PER_STATE }))
    for (const { asks, ...task } of tasks.slice(0, TASKS_PER_STATE))
      rows.set(task.id, { ...task, isAsking: asks !== undefined, node: { id, agent } })
  }
  return [...rows.values()]
}

async function tracesOf(ask: Ask, { id, agent }: NodeMetrics, only?: 'failed' | 'tasks'): Promise<TraceRow[]> {
  const traces = z.array(traceSummarySchema).parse(await ask('reach.traces', { only, limit: TRACES_PER_NODE }))
  return traces.slice(0, TRACES_PER_NODE).map((trace) => ({ ...trace, node: { id, agent } }))
}

export function listAt(name: ListName, ask: Ask, metrics: NodeMetrics): Promise<Row[]> {
  switch (name) {
    case 'unfinished':
      return tasksOf(ask, metrics, metrics.unfinishedTasks > 0 ? ['waiting', 'accepted', 'running'] : [])
    case 'dead':
      return tasksOf(ask, metrics, metrics.deadLetters > 0 ? ['dead'] : [])
    case 'traces':
      return tracesOf(ask, metrics)
    case 'failedTraces':
      return tracesOf(ask, metrics, 'failed')
    case 'taskTraces':
      return tracesOf(ask, metrics, 'tasks')
  }
}

const dateOf = (row: Row) => Date.parse('sentAt' in row ? row.sentAt : row.startedAt)

/** Newest first. */
export function mergeRows(rows: readonly Row[]): Row[] {
  const tasks = rows.filter((row) => 'sentAt' in row)
  const traces = oneForEachTrace(rows.filter((row) => 'startedAt' in row))
  const dated = [...tasks, ...traces].map((row) => ({ row, date: dateOf(row) }))
  return dated
    .toSorted((a, b) => b.date - a.date)
    .slice(0, MOST_ROWS)
    .map(({ row }) => row)
}
