/** The grammar of `reach peers` and `reach doctor`. */
import type { Command } from 'commander'
import { examples, joiningCommand, withJoiningOptions } from '../cli/grammar.ts'

export function addDoctorCommands(program: Command): void {
  joiningCommand(program, 'peers')
    .description("list the team's nodes, with their state and addresses")
    .argument('[agent]', 'only the nodes of this agent')
    .option('--from <agent>', 'as this agent, or this peer ID, sees them')
    .option('--json', 'print everything, tags and invite expiry included, as JSON')
    .addHelpText('after', examples('reach peers', 'reach peers billing --json', 'reach peers --from seed'))
    .action(async (agent, options) => (await import('../commands/peers.ts')).peers(agent, options))

  withJoiningOptions(program.command('doctor'))
    .description('say why a node is alone, or why a call would fail')
    .argument('[capability]', 'also try a call to this, without running it')
    .argument('[input]', 'JSON, @file or -, to check against its schema')
    .option('--to <agent>', 'try only this agent, or this peer ID')
    .option('--from <agent>', 'have this agent, or this peer ID, do the dialling')
    .option('--dir <folder>', 'a data folder to look into, besides those of the home')
    .option('--json', 'print the findings as JSON')
    .addHelpText(
      'after',
      examples('reach doctor', `reach doctor invoice.verify '{"id": 7}'`, 'reach doctor --from seed --to billing')
    )
    .action(async (capability, input, options) =>
      (await import('../commands/doctor.ts')).doctor(capability, input, options)
    )
}
