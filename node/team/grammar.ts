/** The commands that need the team's key. */
import type { Command } from 'commander'
import { bootstrapOption, examples, teamOption } from '../cli/grammar.ts'

const commands = () => import('./commands.ts')
const FORCE_NAME = 'even if no invite of that name is known here'

export function administeringCommand(parent: Command, name: string): Command {
  return parent
    .command(name)
    .addOption(teamOption())
    .addOption(bootstrapOption("a member to join through, besides the team's seeds"))
    .option('--json', 'print the outcome as JSON')
}

export function addTeamCommands(program: Command): void {
  administeringCommand(program, 'invites')
    .description('list the invites that were issued, and how many nodes run with each')
    .addHelpText('after', examples('reach invites', 'reach invites --json'))
    .action(async (options) => (await commands()).invites(options))

  administeringCommand(program, 'revoke')
    .description("end all of an agent's invites, or one, on every node")
    .argument('[agent]', 'its name, which can be invited again')
    .option('--id <id>', 'one invite in place of an agent, by the id that `reach invites` shows')
    .option('--force', 'even if no such invite is known here')
    .addHelpText('after', examples('reach revoke billing', 'reach revoke --id 3f9c2a7d41b08e65'))
    .action(async (agent, options) => (await commands()).revoke(agent, options))

  administeringCommand(program, 'suspend')
    .description('shut an agent out for the time being')
    .argument('<agent>', 'its name')
    .option('--force', FORCE_NAME)
    .addHelpText('after', examples('reach suspend billing'))
    .action(async (agent, options) => (await commands()).suspend(agent, options))

  administeringCommand(program, 'unsuspend')
    .description('let a suspended agent in again')
    .argument('<agent>', 'its name')
    .addHelpText('after', examples('reach unsuspend billing'))
    .action(async (agent, options) => (await commands()).unsuspend(agent, options))

  const key = program
    .command('key')
    .description("replace the team's key, with no downtime")
    .addHelpText('after', examples('reach key rotate', 'reach key retire'))

  administeringCommand(key, 'rotate')
    .description("make a new key. The old one's invites go on working")
    .option('--force', 'even if no member of the team can be reached')
    .addHelpText('after', examples('reach key rotate'))
    .action(async (options) => (await commands()).rotate(options))

  administeringCommand(key, 'retire')
    .description('end the older keys, and their invites')
    .option('--force', 'even if that shuts out running nodes, or undoes what an older key has signed')
    .addHelpText('after', examples('reach key retire'))
    .action(async (options) => (await commands()).retire(options))
}
