/** The second agent: asks about large invoices, and has the rest paid. */
import { createNode } from 'agent-reach'
import { invoiceSchema } from './invoice.ts'

const LIMIT = 1000

const node = await createNode({ name: 'approver' })

node.provide('invoice.approve', { input: invoiceSchema }, async (invoice, ctx) => {
  if (invoice.total > LIMIT && !(await ctx.ask<boolean>(`Pay ${invoice.total} to ${invoice.supplier}?`)))
    return 'declined'
  await ctx.progress(`approved ${invoice.id}`)
  // With the key, an invoice that comes twice is paid once.
  return ctx.call('invoice.pay', invoice, { key: invoice.id, waitForProvider: true })
})

process.once('SIGTERM', () => void node.close())
