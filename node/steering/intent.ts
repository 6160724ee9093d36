import type { ReachNode, ResolveOptions } from 'agent-reach'
import { note } from '../terminal.ts'

/** Says which capability an intent has led to, before any work goes there. */
export async function nameFor(node: ReachNode, intent: string, options: ResolveOptions): Promise<string> {
  const name = await node.resolveIntent(intent, options)
  note(`note: Using "${name}".`)
  return name
}
