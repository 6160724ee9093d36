/** Node's module hooks, which let a scenario run from any folder, in a project or not. */
import type { InitializeHook, ResolveHook } from 'node:module'

let scenarioUrl: string

export const initialize: InitializeHook<string> = (url) => void (scenarioUrl = url)

export const resolve: ResolveHook = async (specifier, context, nextResolve) => {
  // Always this copy of the library: its nodes would not know the `ReachError` of another.
  if (/^agent-reach(\/|$)/.test(specifier)) return nextResolve(specifier, { ...context, parentURL: import.meta.url })
  const resolved = await nextResolve(specifier, context)
  return specifier === scenarioUrl && /\.m?js$/i.test(specifier) ? { ...resolved, format: 'module' } : resolved
}
