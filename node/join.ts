/** How a command comes by its node. */
import type { NodeOptions, ReachNode } from 'agent-reach'
import { readTextFile } from './read-text.ts'

export interface JoinOptions {
  team?: string
  bootstrap?: string[]
  inviteFile?: string
}

const CLI_AGENT = 'reach-cli'
/** Outlasts the longest timeout of a call. The invite never leaves this process. */
const CLI_INVITE_LIFE_MS = 21 * 24 * 3_600_000

/** Without an invite here, the library reads `REACH_INVITE`. */
export function hasInvite({ inviteFile }: JoinOptions): boolean {
  return inviteFile !== undefined || process.env.REACH_INVITE !== undefined
}

export async function join(
  { inviteFile, team, bootstrap }: JoinOptions,
  options: NodeOptions = {}
): Promise<ReachNode> {
  const invite = inviteFile === undefined ? undefined : await readTextFile(inviteFile)
  const { createNode } = await import('agent-reach')
  return createNode({ invite, team, bootstrap, ...options })
}

async function joinAsOperator({ team, bootstrap }: JoinOptions): Promise<ReachNode> {
  const { createInvite, OPERATOR_ROLE } = await import('agent-reach/admin')
  const invite = await createInvite(CLI_AGENT, { roles: [OPERATOR_ROLE], team, expiresInMs: CLI_INVITE_LIFE_MS })
  return join({ bootstrap }, { invite })
}

/** Joins for one piece of work: with the invite if there is one, or else as an operator of the home's team. */
export async function visit(options: JoinOptions, work: (node: ReachNode) => Promise<void>): Promise<void> {
  const node = await (hasInvite(options) ? join(options) : joinAsOperator(options))
  try {
    await work(node)
  } finally {
    await node.close()
  }
}
