import type { Command } from 'commander'

const GROUPS: Record<string, string[]> = {
  'Run an agent:': ['up', 'provide', 'bridge', 'mcp', 'config'],
  'Hand over work:': ['call', 'send', 'task', 'tasks', 'dead'],
  'Look around:': ['ls', 'find', 'peers', 'explain', 'trace', 'doctor', 'dashboard'],
  'Operate:': ['drain', 'resume', 'weight', 'reset-breaker', 'approvals', 'approve', 'refuse', 'audit'],
  'Run a team:': ['init', 'invite', 'invites', 'revoke', 'suspend', 'unsuspend', 'key', 'policy', 'federate'],
  'Try it out:': ['demo', 'sim']
}

/** Lists the commands by what they are for. One that is not named here comes last. */
export function arrangeHelp(program: Command): void {
  const order = Object.values(GROUPS).flat()
  const rank = (command: Command) => order.indexOf(command.name()) + 1 || order.length + 1
  // Commander shows groups and commands in the order that they were added.
  ;(program.commands as Command[]).sort((a, b) => rank(a) - rank(b))
  for (const command of program.commands) {
    command.helpGroup(Object.keys(GROUPS).find((title) => GROUPS[title]?.includes(command.name())) ?? 'More:')
  }
  program
    .commandsGroup('More:')
    .helpCommand(true)
    .configureHelp({ subcommandTerm: (command) => command.name() })
}
