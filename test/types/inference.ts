/** Never run. It compiles only if each handler has the types that its schemas describe. */
import { ReachError, type ReachNode } from 'agent-reach'
import { z } from 'zod'

type Same<A, B> = 0 extends 1 & A ? false : [A, B] extends [B, A] ? true : false
declare function expectType<Expected>(): <Actual>(
  value: Actual,
  ...proof: Same<Actual, Expected> extends true ? [] : [never]
) => void
declare const node: ReachNode

const input = z.object({ id: z.string(), copies: z.number().default(1), due: z.string().transform(Number) })
const handle = node.provide('zod', { input, output: z.object({ ok: z.boolean() }) }, async (invoice, ctx) => {
  expectType<{ id: string; copies: number; due: number }>()(invoice)
  expectType<string>()(ctx.caller.agent)
  // @ts-expect-error: no such field
  void invoice.total
  return { ok: await ctx.call<boolean>('ledger', invoice.id) }
})
handle.update({ concurrency: 2 }, ({ copies }) => ({ ok: copies > 0 }))
// @ts-expect-error: the new handler must fit the output too
handle.update({}, () => 'fine')
// @ts-expect-error: the result must fit the output
node.provide('zod', { output: z.number() }, () => 'one')

node.provide(
  'json',
  {
    input: {
      type: 'object',
      required: ['lines', 'kind'],
      properties: {
        lines: { type: 'array', items: { type: 'integer' } },
        kind: { enum: ['credit', 'debit'] },
        note: { type: ['string', 'null'] },
        total: { anyOf: [{ const: 'none' }, { type: 'number' }] }
      }
    },
    output: { type: 'string' }
  },
  (invoice) => {
    expectType<number[]>()(invoice.lines)
    expectType<'credit' | 'debit'>()(invoice.kind)
    expectType<string | null | undefined>()(invoice.note)
    expectType<'none' | number | undefined>()(invoice.total)
    return invoice.kind
  }
)
// @ts-expect-error: the result must fit the output
node.provide('json', { output: { type: 'string' } }, async () => 1)

// Without a schema, or with one that is not a literal, the handler may say what it takes.
declare const loaded: Record<string, unknown>
node.provide('loose', (anything) => anything.at.all)
node.provide('loose', { idempotent: true }, (text: string) => text.length)
node.provide('loose', { input: loaded }, (text: string) => text.length)

// @ts-expect-error: no such option
node.provide('typo', { idempotant: true }, () => {})
// @ts-expect-error: a notification takes no key
node.notify('log', 'text', { key: 'K' })
// @ts-expect-error: no such outcome
void new ReachError('MINE', 'Odd.', { outcome: 'maybe' })

node.subscribe('paid', { group: 'mail', schema: input }, (invoice, ctx) => {
  expectType<{ id: string; copies: number; due: number }>()(invoice)
  expectType<string>()(ctx.caller.agent)
})
const paid = node.declareEvent('paid', { schema: input })
paid.publish({ id: 'A-17', due: '3' })
// @ts-expect-error: the value must fit the schema
paid.publish({ id: 17 })
for (const outcome of await node.callAll<number>('quote')) {
  if (outcome.ok) expectType<number>()(outcome.result)
  else expectType<ReachError>()(outcome.error)
}
