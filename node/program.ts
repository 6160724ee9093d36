/** The command line's grammar. A command's code is loaded only when it runs, which keeps `--help` fast. */
import { Command } from 'commander'
import { collect, parseCount, parseDuration, upTo } from './cli/arguments.ts'
import { addBridgeCommands } from './bridge/grammar.ts'
import { VERSION } from './common/package.ts'
import { addDashboardCommand } from './dashboard/grammar.ts'
import { addDoctorCommands } from './doctor/grammar.ts'
import { addFederateCommands } from './federate/grammar.ts'
import { bootstrapOption, examples, joiningCommand, refusedOption, teamOption, workCommand } from './cli/grammar.ts'
import { arrangeHelp } from './cli/help.ts'
import { addMcpCommand } from './mcp/grammar.ts'
import { addPolicyCommands } from './policy/grammar.ts'
import { addProvideCommand } from './provide/grammar.ts'
import { addRoutingCommands } from './routing/grammar.ts'
import { addSteeringCommands } from './steering/grammar.ts'
import { addTaskCommands } from './tasks/grammar.ts'
import { addTeamCommands } from './team/grammar.ts'
import { addTraceCommand } from './trace/grammar.ts'
import { addUpCommands } from './up/grammar.ts'

export function createProgram(writeErr: (text: string) => unknown): Command {
  const program = new Command('reach')
    .description('Agents find each other by capability and hand over work, with no broker and no registry.')
    .version(VERSION)
    .exitOverride()
    .configureOutput({ writeErr })
    .showHelpAfterError('(add --help for the options and examples)')
    .addHelpText('after', examples('reach demo', 'reach ls', `reach call invoice.verify '{"id": 7}'`))

  program
    .command('init')
    .description("make a team, which becomes this home's current one")
    .argument('<team>', 'its name')
    .addOption(refusedOption('--team <name>', 'Name the new team as the argument: reach init <team>.'))
    .addOption(bootstrapOption("a seed that all the team's invites will carry"))
    .option('--json', 'print the team as JSON')
    .addHelpText('after', examples('reach init acme --bootstrap seed.example.com:4001'))
    .action(async (team, options) => (await import('./commands/init.ts')).init(team, options))

  program
    .command('invite')
    .description('print a secret invite with which an agent joins the team')
    .argument('<agent>', "the agent's name")
    .addOption(teamOption())
    .addOption(bootstrapOption("a seed besides the team's own"))
    .option('--role <role>', 'a role to certify, such as operator (repeatable)', collect)
    .option('--expires <duration>', 'how long it lasts, such as 30d (default: a year)', upTo(parseDuration, '36500d'))
    .option('--provide <name>', 'all that it may provide or publish, such as "invoice.*" (repeatable)', collect)
    .option('--no-provide', 'it may provide and publish nothing')
    .option('--call <name>', 'all that it may call or subscribe to (repeatable)', collect)
    .option('--no-call', 'it may call and subscribe to nothing')
    .option('--instances <count>', 'how many nodes may run with it at once (default: 1000)', upTo(parseCount, '20000'))
    .option('--relay-only', 'it may only relay: it sees no catalog and can call nothing')
    .option('--json', 'print the invite and its terms as JSON')
    .addHelpText(
      'after',
      examples(
        'reach invite billing > billing.invite',
        'reach invite alice --role operator --expires 30d',
        'reach invite ocr --provide "ocr.*" --no-call --instances 4'
      )
    )
    .action(async (agent, options) => (await import('./commands/invite.ts')).invite(agent, options))

  addTeamCommands(program)
  addFederateCommands(program)
  addPolicyCommands(program)
  addUpCommands(program)
  addProvideCommand(program)
  addBridgeCommands(program)
  addMcpCommand(program)

  joiningCommand(program, 'ls')
    .description('list the capabilities on offer, and who provides them')
    .argument('[query...]', 'list only what `reach find` would')
    .option('--json', 'print everything, schemas and addresses included, as JSON')
    .addHelpText('after', examples('reach ls', 'reach ls invoice --json'))
    .action(async (words, options) => (await import('./commands/ls.ts')).ls(words.join(' '), options))

  addDoctorCommands(program)
  addDashboardCommand(program)
  addTraceCommand(program)

  workCommand(program, 'call', "the capability's own, or else 2m")
    .description('call a capability, and print its result as JSON')
    .option('--wait', 'wait for a provider until the timeout, in place of 2s')
    .option('--json', 'print a failure as JSON too')
    .addHelpText(
      'after',
      examples(
        `reach call invoice.verify '{"id": 7}'`,
        `reach call --intent 'check this invoice' '{"id": 7}'`,
        'reach call report.build @input.json --key report-march --timeout 10m',
        'reach call reach.status --to billing'
      )
    )
    .action(async (capability, input, options) => (await import('./commands/call.ts')).call(capability, input, options))

  addTaskCommands(program)
  addSteeringCommands(program)
  addRoutingCommands(program)

  const selfContained = 'The demo makes a temporary team of its own, on this machine alone.'
  program
    .command('demo')
    .description('watch agents share out the files of a folder, while one of them is killed')
    .argument('[folder]', "a folder with text files (default: this package's docs)")
    .option('--dashboard', 'then keep the agents working under a dashboard, until Ctrl-C')
    .option('--json', 'print only the outcome, as JSON')
    .addOption(refusedOption('--team <name>', selfContained))
    .addOption(refusedOption('--bootstrap <address>', selfContained))
    .addHelpText('after', examples('reach demo', 'reach demo ~/notes', 'reach demo --dashboard'))
    .action(async (folder, options) => (await import('./commands/demo.ts')).demo(folder, options))

  const ownTeam = 'A scenario makes a temporary team of its own, on this machine alone.'
  program
    .command('sim')
    .description('play a scenario of partitions and crashes, and check the promises')
    .argument('[scenario]', 'a built-in name or your own file (default: list the built-in ones)')
    .option('--real', 'run real libp2p nodes on loopback, in place of the simulator')
    .option('--seed <seed>', 'in the simulator, the same seed gives the same run (default: 1)', parseCount)
    .option('--timeout <duration>', "on the network's clock (default: the scenario's own, or else 5m)", parseDuration)
    .option('--json', 'print the report and the whole history as JSON')
    .option('--html <file>', 'also write a page with plots')
    .addOption(refusedOption('--team <name>', ownTeam))
    .addOption(refusedOption('--bootstrap <address>', ownTeam))
    .addHelpText('after', examples('reach sim split-brain --html report.html', 'reach sim outage.js --real'))
    .action(async (scenario, options) => (await import('./sim/command.ts')).sim(scenario, options))

  arrangeHelp(program)
  // After a command's name, --version is that command's. Set last, so that no command inherits it.
  return program.enablePositionalOptions()
}
