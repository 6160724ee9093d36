/** What the descriptions of several routes have in common. */
import { z } from 'zod'
import type { HttpApi, Route } from '../api.ts'
import { SSE_TYPE } from '../sse.ts'
import type { WorkOptions } from '../work-options.ts'

export const anyValue = z.unknown().describe('Any JSON value.')
export const answerQuery = z.strictObject({
  question: z.string().optional().describe('Defaults to the oldest that is open.')
})
export const done = { 204: { description: 'Done.' } }
export const WORK_EVENTS = {
  [SSE_TYPE]: 'The events `start`, then any of `progress`, `restart` and `ask`, then `result` or `error`.'
}

/** Work goes to the capability that ends the path, or with none there to the one that the query's `intent` finds. */
export function workRoutes(
  { route }: HttpApi,
  options: WorkOptions<any>,
  work: Omit<Route, 'method'> & Partial<Route>
): void {
  const shared = { method: 'POST', body: anyValue, ...work, headers: { ...options.headers, ...work.headers } } as const
  route({ ...shared, path: `${work.path}/{capability}`, query: options.query })
  if (!options.queryWithIntent) return
  route({
    ...shared,
    operationId: `${work.operationId}ByIntent`,
    summary: `${work.summary}, by intent`,
    query: options.queryWithIntent
  })
}
