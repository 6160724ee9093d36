/** `reach.explain` and `reach.breakers.reset`. Each node routes by what it alone has seen, so each is asked for itself. */
import { z } from 'zod'
import type { ReachNode } from '../api.ts'
import { explainSchema } from '../delivery/calling/call-options.ts'
import type { Caller } from '../delivery/calling/caller.ts'
import { announceBreaker } from '../delivery/calling/learn.ts'
import { ReachError } from '../protocol/errors.ts'
import { namesOf } from '../protocol/offers.ts'
import type { Offer } from '../protocol/records.ts'
import type { Explanation } from '../routing/interface.ts'
import type { ActionHost } from './host.ts'
import { whoSchema } from './metrics/schemas.ts'

const questionSchema = explainSchema
  .extend({ capability: z.string().optional(), intent: z.string().optional() })
  .refine(
    ({ capability, intent }) => (capability === undefined) !== (intent === undefined),
    'expected either `capability` or `intent`'
  )

const viewSchema = whoSchema.extend({
  capability: z.string(),
  version: z.string().optional(),
  tags: z.record(z.string(), z.string()),
  weight: z.number(),
  cost: z.number().optional(),
  concurrency: z.int(),
  load: z.number(),
  successRate: z.number(),
  latencyMs: z.number().optional(),
  breaker: z.enum(['closed', 'open', 'half-open'])
})

const explanationSchema = z.object({
  capability: z.string(),
  node: whoSchema,
  candidates: z.array(
    viewSchema.extend({
      parts: z.record(z.enum(['weight', 'zone', 'cost', 'success', 'load', 'speed']), z.number()),
      score: z.number(),
      share: z.number()
    })
  ),
  leftOut: z.array(viewSchema.extend({ constraint: z.string(), reason: z.string() })),
  notes: z.array(z.string())
}) satisfies z.ZodType<Explanation>

const resetSchema = z.strictObject({
  /** An agent name or a peer ID. */
  provider: z.string().optional(),
  capability: z.string().optional()
})

const closedSchema = z.array(whoSchema.extend({ capability: z.string(), failures: z.int() }))

export type ClosedBreakers = z.infer<typeof closedSchema>

export function provideRoutingActions(
  { capabilities, node }: ActionHost,
  caller: Caller,
  explain: ReachNode['explain']
): void {
  const answer = ({ capability, intent, ...options }: z.output<typeof questionSchema>) =>
    explain(capability ?? { intent: intent! }, options).catch((error: unknown) => {
      if (!(error instanceof ReachError)) throw error
      throw new ReachError(error.code, error.message, { outcome: 'not-run', final: true, details: error.details })
    })
  capabilities.provideBuiltIn(
    'reach.explain',
    { description: 'Where one node would send a call now, and why', input: questionSchema, output: explanationSchema },
    answer,
    'agent'
  )

  /** A breaker is kept for the name that was called, which may be an alias. */
  const namesAt = (peer: string, offer: Offer) => {
    const offers = caller.federation.directory.get(peer)?.manifest.body.offers ?? []
    return offers.map(namesOf).find((names) => names.includes(offer.name)) ?? [offer.name]
  }
  const reset = ({ provider, capability }: z.output<typeof resetSchema>): ClosedBreakers => {
    const closed: ClosedBreakers = []
    for (const route of caller.table.all()) {
      const { agent, breaker, offer, peer } = route
      if (![undefined, agent, peer].includes(provider)) continue
      if (capability !== undefined && !namesAt(peer, offer).includes(capability)) continue
      const { isOpen, failures } = breaker
      route.pardon(node.clock.now())
      if (!isOpen) continue
      closed.push({ agent, id: peer, capability: offer.name, failures })
      announceBreaker(route, node)
    }
    caller.dispatcher.wakeSoon()
    return closed
  }
  const description = "Makes one node forget a provider's failures, and gives the breakers that were open"
  capabilities.provideBuiltIn(
    'reach.breakers.reset',
    { description, input: resetSchema.default({}), output: closedSchema },
    reset
  )
}
