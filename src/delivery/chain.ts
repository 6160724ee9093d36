/** The guard on delegation. */
import type { Hop } from '../protocol/envelopes.ts'
import { refusal, type Failure } from '../protocol/failure.ts'
import { limits } from '../protocol/limits.ts'

export function loop(path: readonly Hop[], capability: string, fault: string): Failure {
  const steps = [...path.map(([, agent, name]) => `${name} (${agent})`), capability]
  return refusal('LOOP', `The call of "${capability}" ${fault} The chain is ${steps.join(' → ')}.`, { final: true })
}

export function tooDeep(path: readonly Hop[], capability: string): Failure | undefined {
  if (path.length < limits.chainDepth) return undefined
  return loop(path, capability, `would make a chain deeper than ${limits.chainDepth}. Look for a cycle.`)
}

/** The instances at which a waiting ancestor holds a slot of `capability`. */
export function ancestorsAt(path: readonly Hop[], capability: string): string[] {
  return path.filter(([peer, , name]) => peer !== '' && name === capability).map(([peer]) => peer)
}

export function waitsForOwnTurn(
  path: readonly Hop[],
  capability: string,
  self: string,
  affinity?: string
): Failure | undefined {
  if (affinity === undefined || !path.some(([peer, , , turn]) => peer !== '' && turn === self + affinity))
    return undefined
  return loop(
    path,
    capability,
    'would wait for its own ancestor, which has the same `affinity`. Leave that option out.'
  )
}

/** A task's parent need not wait for it, so its ancestors count towards the depth alone. */
export function detached(path: readonly Hop[]): Hop[] {
  return path.map(([, agent, name]) => ['', agent, name, ''])
}
