import type { CapabilityInfo, ProviderInfo } from 'agent-reach'
import { throwIfCutOff, visit, type JoinOptions } from '../cli/join.ts'
import { someOf } from '../common/words.ts'
import { jsonLines } from '../json.ts'
import { formatTable } from '../cli/table.ts'
import { note, print } from '../terminal.ts'

const SUMMARY_CHARACTERS = 80
const AGENTS_SHOWN = 4

function summaryOf(description: string): string {
  const characters = Array.from(description.trim().replaceAll(/\s+/g, ' '))
  return characters.slice(0, SUMMARY_CHARACTERS).join('') + (characters.length > SUMMARY_CHARACTERS ? '…' : '')
}

function agentsOf(providers: ProviderInfo[]): string {
  const instances = new Map<string, number>()
  for (const { agent, unavailable, version } of providers) {
    const label = [agent, version, unavailable && `[${unavailable.state}]`].filter(Boolean).join(' ')
    instances.set(label, (instances.get(label) ?? 0) + 1)
  }
  const agents = Array.from(instances, ([agent, count]) => (count > 1 ? `${agent} (${count})` : agent)).toSorted()
  return someOf(agents, AGENTS_SHOWN)
}

function tableOf(capabilities: CapabilityInfo[], hasScores: boolean): string[] {
  const rows = capabilities.map(({ name, providers, description, score = 0 }) => [
    score.toFixed(2),
    name,
    agentsOf(providers),
    summaryOf(description)
  ])
  return formatTable(
    [['SCORE', 'CAPABILITY', 'AGENTS', 'DESCRIPTION'], ...rows].map((row) => row.slice(hasScores ? 0 : 1))
  )
}

interface Flags extends JoinOptions {
  json?: boolean
  limit?: number
}

export const ls = (query: string, options: Flags) => list(query, options, false)

export const find = (query: string, options: Flags) => list(query, options, true)

function list(query: string, options: Flags, hasScores: boolean): Promise<void> {
  return visit(options, async (node) => {
    await throwIfCutOff(node)
    const capabilities = await node.find(query, { limit: options.limit })
    if (options.json) print(jsonLines(capabilities))
    else if (capabilities.length > 0) {
      print(tableOf(capabilities, hasScores))
      for (const { warnings = [] } of capabilities) note(...warnings.map((warning) => `warning: ${warning}`))
    } else {
      const wanted = query ? `a capability that matches "${query}"` : 'any capability'
      note(
        `Found no agent in the team ${node.team.name} with ${wanted}. If one runs elsewhere, check the bootstrap address.`
      )
    }
  })
}
