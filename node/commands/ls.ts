import type { CapabilityInfo, ProviderInfo } from 'agent-reach'
import { throwIfCutOff, visit, type JoinOptions } from '../join.ts'
import { jsonLines } from '../json.ts'
import { formatTable } from '../table.ts'
import { note, print } from '../terminal.ts'

const SUMMARY_CHARACTERS = 80
const AGENTS_SHOWN = 4

function summaryOf(description: string): string {
  const characters = Array.from(description.trim().replaceAll(/\s+/g, ' '))
  return characters.slice(0, SUMMARY_CHARACTERS).join('') + (characters.length > SUMMARY_CHARACTERS ? '…' : '')
}

function agentsOf(providers: ProviderInfo[]): string {
  const instances = new Map<string, number>()
  for (const { agent } of providers) instances.set(agent, (instances.get(agent) ?? 0) + 1)
  const agents = Array.from(instances, ([agent, count]) => (count > 1 ? `${agent} (${count})` : agent)).toSorted()
  const more = agents.length - AGENTS_SHOWN
  return agents.slice(0, AGENTS_SHOWN).join(', ') + (more > 0 ? ` and ${more} more` : '')
}

function tableOf(capabilities: CapabilityInfo[]): string[] {
  const rows = capabilities.map(({ name, providers, description }) => [
    name,
    agentsOf(providers),
    summaryOf(description)
  ])
  return formatTable([['CAPABILITY', 'AGENTS', 'DESCRIPTION'], ...rows])
}

export function ls(query: string, options: JoinOptions & { json?: boolean }): Promise<void> {
  return visit(options, async (node) => {
    await throwIfCutOff(node)
    const capabilities = await node.find(query)
    if (options.json) print(jsonLines(capabilities))
    else if (capabilities.length > 0) print(tableOf(capabilities))
    else {
      const wanted = query ? `a capability that matches "${query}"` : 'any capability'
      note(
        `Found no agent in the team ${node.team.name} with ${wanted}. If one runs elsewhere, check the bootstrap address.`
      )
    }
  })
}
