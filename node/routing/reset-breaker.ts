import type { ClosedBreakers, ReachNode } from 'agent-reach'
import { askEach, everyInstance, instancesOf } from '../cli/each-node.ts'
import { Refusal } from '../failure.ts'
import { visit, type JoinOptions } from '../cli/join.ts'
import { jsonLines } from '../json.ts'
import { formatTable } from '../cli/table.ts'
import { note, print } from '../terminal.ts'

interface Flags extends JoinOptions {
  capability?: string
  from?: string
  json?: true
}

/** A misspelt name must not pass for a provider whose breakers are all closed. */
async function checkProvider(node: ReachNode, provider: string, capability: string | undefined): Promise<void> {
  // A partner's instances are known only to the nodes that call them.
  if (provider.includes('/')) return
  await instancesOf(node, provider, true)
  if (capability === undefined) return
  const { candidates, leftOut } = await node.explain(capability)
  if (![...candidates, ...leftOut].some(({ agent, id }) => provider === agent || provider === id))
    throw new Refusal(`"${provider}" does not provide "${capability}". \`reach ls\` shows what it does.`)
}

/** Each caller keeps breakers of its own, so each is told. */
export function resetBreaker(provider: string, { capability, from, json, ...joining }: Flags): Promise<void> {
  return visit(joining, async (node) => {
    await checkProvider(node, provider, capability)
    const callers = await (from === undefined ? everyInstance(node) : instancesOf(node, from, true))
    const answers = await askEach<ClosedBreakers>(node, callers, 'reach.breakers.reset', { provider, capability })
    const closed = answers.flatMap(([caller, breakers]) => breakers.map((breaker) => ({ ...breaker, caller })))
    const rows = closed.map(({ caller, agent, id, ...breaker }) => [
      caller.agent,
      agent,
      id,
      breaker.capability,
      `${breaker.failures}`
    ])
    if (json) print(jsonLines(closed))
    else if (rows.length > 0)
      print(formatTable([['CLOSED AT', 'PROVIDER', 'INSTANCE', 'CAPABILITY', 'FAILURES'], ...rows]))
    else note(`No breaker for "${provider}" was open at the ${answers.length} nodes that answered.`)
    if (answers.length < callers.length)
      throw new Refusal(`${callers.length - answers.length} of ${callers.length} nodes were not reset.`)
  })
}
