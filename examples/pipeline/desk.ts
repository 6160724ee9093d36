/** Sends invoices down the pipeline as tasks, and answers its questions. */
import { createNode, ReachError } from 'agent-reach'

const node = await createNode({ name: 'desk' })
const lines = [
  'A-1 from Acme for 120',
  'A-2 from Bolt for 9000',
  'A-1 from Acme for 120',
  'A-3 from Cog for 75',
  'lunch'
]

function onAsk(question: string): boolean {
  console.log(`  ${question} No.`)
  return false
}

for (const line of lines) {
  console.log(line)
  const task = await node.send<string>('invoice.process', line, { onAsk })
  try {
    const result = await task.result()
    for await (const update of task.updates()) console.log(`  ${update}`)
    console.log(`  ${result}`)
  } catch (error) {
    if (!(error instanceof ReachError)) throw error
    console.log(`  ${error.code}, ${error.outcome}`)
  }
}
await node.close()
