/** The first agent: reads an invoice from a line of text, and hands it on. */
import { createNode, ReachError } from 'agent-reach'
import { z } from 'zod'

const node = await createNode({ name: 'reader' })

node.provide('invoice.process', { description: 'Reads and pays an invoice', input: z.string() }, async (line, ctx) => {
  const [, id, supplier, total] = /^(\S+) from (.+) for (\d+)$/.exec(line) ?? []
  if (!id) throw new ReachError('UNREADABLE', `"${line}" is not an invoice.`, { final: true })
  await ctx.progress(`read ${id}`)
  // The trace, the deadline and cancellation carry on down the chain. Progress and questions are passed up it.
  const options = { onProgress: ctx.progress, onAsk: ctx.ask, waitForProvider: true }
  return ctx.call('invoice.approve', { id, supplier, total: Number(total) }, options)
})

process.once('SIGTERM', () => void node.close())
