/** The third agent: pays. It is not idempotent, so no job of its ever runs twice. */
import { createNode } from 'agent-reach'
import { invoiceSchema } from './invoice.ts'

const node = await createNode({ name: 'payer' })
let payments = 0

node.provide('invoice.pay', { input: invoiceSchema, concurrency: 1 }, ({ supplier, total }) => {
  return `payment ${++payments}: ${total} to ${supplier}`
})

process.once('SIGTERM', () => void node.close())
