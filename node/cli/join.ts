/** How a command comes by its node. */
import type { NodeOptions, NodePeers, ReachNode } from 'agent-reach'
import { agentFolder, createInvite, inspectInvite, OPERATOR_ROLE } from 'agent-reach/admin'
import { CommandFolders } from './command-folders.ts'
import { hasCode, Refusal } from '../failure.ts'
import { readTextFile } from '../common/read-text.ts'

export interface JoinOptions {
  team?: string
  bootstrap?: string[]
  invite?: string
  inviteFile?: string
}

export const CLI_AGENT = 'reach-cli'
/** Outlasts the longest delay and timeout of a task. The invite never leaves this process. */
const CLI_INVITE_LIFE_MS = 41 * 24 * 3_600_000

/** Without an invite here, the library reads `REACH_INVITE`. */
export async function join(
  { invite: given, inviteFile, team, bootstrap }: JoinOptions,
  options: NodeOptions = {}
): Promise<ReachNode> {
  const invite = inviteFile === undefined ? given : await readTextFile(inviteFile)
  const { createNode } = await import('agent-reach')
  return createNode({ invite, team, bootstrap, ...options })
}

/** A command's stay in the team: with the invite if there is one, or else as an operator of the home's team. */
export class Visit {
  readonly folders: CommandFolders
  readonly isOperator: boolean
  readonly team: ReachNode['team']
  private readonly options: JoinOptions
  private readonly invite: string
  private readonly nodes: ReachNode[] = []

  constructor(options: JoinOptions, invite: string) {
    this.options = options
    this.invite = invite
    this.folders = new CommandFolders(agentFolder(invite))
    const { roles, team, limits } = inspectInvite(invite)
    if (limits.relayOnly) throw new Refusal('This invite is relay-only, so it serves only for `reach up`.')
    this.isOperator = roles.includes(OPERATOR_ROLE)
    this.team = team
  }

  /** Gives nothing while another command has the folder. */
  async open(dir: string): Promise<ReachNode | undefined> {
    const { team, bootstrap } = this.options
    try {
      const node = await join({ team, bootstrap }, { invite: this.invite, dir })
      this.nodes.push(node)
      await this.folders.label(dir, node.id)
      return node
    } catch (error) {
      if (hasCode(error, 'STORE_LOCKED')) return undefined
      throw error
    }
  }

  async openAny(): Promise<ReachNode> {
    for (let number = 1; ; number++) {
      const node = await this.open(this.folders.numbered(number))
      if (node) return node
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.nodes.map((node) => node.close()))
  }
}

async function inviteFor({ invite, inviteFile, team }: JoinOptions): Promise<string> {
  if (inviteFile !== undefined) return readTextFile(inviteFile)
  const options = { roles: [OPERATOR_ROLE], team, expiresInMs: CLI_INVITE_LIFE_MS, listed: false }
  return invite ?? process.env.REACH_INVITE ?? createInvite(CLI_AGENT, options)
}

/** Closes every node that `work` has opened. */
export async function during(options: JoinOptions, work: (stay: Visit) => Promise<void>): Promise<void> {
  const stay = new Visit(options, await inviteFor(options))
  try {
    await work(stay)
  } finally {
    await stay.close()
  }
}

/** Joins with one node, for one piece of work. */
export function visit(options: JoinOptions, work: (node: ReachNode, stay: Visit) => Promise<void>): Promise<void> {
  return during(options, async (stay) => work(await stay.openAny(), stay))
}

/** As this node sees them, or as the agent or peer `from` does. */
export function peersOf(node: ReachNode, from?: string): Promise<NodePeers> {
  return node.call('reach.peers', undefined, { to: from })
}

/** Cut off from its seeds, a node would report an empty team. */
export async function throwIfCutOff(node: ReachNode): Promise<void> {
  const { seedFaults } = await peersOf(node)
  if (seedFaults.length === 0) return
  const advice = 'Check the bootstrap address, and that `reach up` runs there.'
  throw new Refusal(`Reached no member of the team ${node.team.name}: ${seedFaults.join('; ')}. ${advice}`)
}
