/** `reach.drain`, `reach.resume` and `reach.weight`: an operator's hand on an instance, or on one of its capabilities. */
import { z } from 'zod'
import type { Controls } from '../api.ts'
import type { Capabilities } from '../delivery/providing/capabilities.ts'
import { quote, ReachError } from '../protocol/errors.ts'
import { weightSchema } from '../protocol/records.ts'
import type { ActionHost } from './host.ts'

const scopeSchema = z.strictObject({ capability: z.string().optional() })
const stateSchema = z.object({ state: z.enum(['ready', 'not-ready', 'draining']), reason: z.string().optional() })
const standingSchema = stateSchema.extend({
  /** Its own: a capability's is multiplied by its instance's. */
  weight: z.number(),
  /** Running or queued. */
  jobs: z.int(),
  /** The capabilities that take no work though their instance does. */
  unavailable: z.array(stateSchema.extend({ capability: z.string() })).optional()
})

type Scope = z.output<typeof scopeSchema>
export type Standing = z.output<typeof standingSchema>

export function provideProviderActions({ capabilities, node }: ActionHost): void {
  function provide<Input extends Scope>(
    name: string,
    description: string,
    input: z.ZodType<Input>,
    act: (controls: Controls, input: Input) => void
  ): void {
    capabilities.provideBuiltIn(name, { description, input, output: standingSchema }, (given: Input) => {
      const { capability } = given
      const controls = capability === undefined ? capabilities.controls : capabilities.get(capability)?.controls
      if (!controls) {
        const message = `"${node.self.principal.agent}" does not provide ${quote(capability)}.`
        throw new ReachError('INVALID_INPUT', message, { outcome: 'not-run', final: true })
      }
      act(controls, given)
      return standingOf(capabilities, given)
    })
  }

  const scope = scopeSchema.default({})
  provide('reach.standing', 'Whether an instance or a capability takes work, and how much it has', scope, () => {})
  provide('reach.drain', 'Takes no new work, until resumed or restarted', scope, ({ drain }) => void drain())
  provide('reach.resume', 'Ends a drain', scope, ({ resume }) => resume())
  provide(
    'reach.weight',
    'Sets a weight, until a restart',
    scopeSchema.extend({ weight: weightSchema }),
    ({ setWeight }, { weight }) => setWeight(weight)
  )
}

function standingOf(capabilities: Capabilities, { capability: name }: Scope): Standing {
  const one = name === undefined ? undefined : capabilities.get(name)
  const { unavailable, weight = 1 } = one
    ? { ...one.definition.offer, unavailable: one.unavailable }
    : capabilities.standing()
  const jobs = (one ? [one] : capabilities.offered()).reduce((sum, { load }) => sum + load, 0)
  const apart = (one || unavailable ? [] : capabilities.offered()).flatMap((each) =>
    each.unavailable ? { capability: each.definition.offer.name, ...each.unavailable } : []
  )
  return { state: 'ready', ...unavailable, weight, jobs, ...(apart.length > 0 && { unavailable: apart }) }
}
