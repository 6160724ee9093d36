/** The grammar of `reach up` and `reach config`. */
import type { Command } from 'commander'
import { collect } from '../cli/arguments.ts'
import { examples, refusedOption, withJoiningOptions } from '../cli/grammar.ts'

/** A flag sets the key of its own name in reach.yaml, whose schema checks it. */
export function withNodeSettings(command: Command, defaultName: string): Command {
  return withJoiningOptions(command)
    .option('--name <agent>', `the agent's name (default: the invite's, or else ${defaultName})`)
    .option('--listen <address>', 'where to listen for peers, as host:port or ws://host:port (repeatable)', collect)
    .option('--announce <address>', 'what peers should dial, if not the listen address (repeatable)', collect)
    .option(
      '--via <address>',
      "a relay to reserve at besides the team's own, such as a partner's (repeatable)",
      collect
    )
    .option('--dir <folder>', 'the data folder (default: one under REACH_HOME)')
    .option('--tag <name=value>', 'a label that callers can choose by (repeatable)', collect)
    .option('--weight <number>', "this node's share of work (default: 1)")
    .option('--grace <duration>', 'how long work may take to finish after SIGTERM (default: 10s)')
    .option('--log-format <format>', 'text or json (default: text)')
    .option('--log-level <level>', 'debug, info, warn or error (default: info)')
    .option('--otlp <url>', 'export spans to this OTLP/HTTP collector')
    .option('--require-invite', "without an invite, fail in place of joining the home's team")
}

function withSettings(command: Command): Command {
  return withNodeSettings(command, 'seed')
    .option('--relay', 'carry connections for members and partners that cannot dial each other')
    .option('--http <address>', 'serve the HTTP API here, as in 127.0.0.1:7780')
    .option('--health <address>', 'also serve /healthz and /readyz here, for a kubelet')
}

export function addUpCommands(program: Command): void {
  withSettings(program.command('up'))
    .description('run a node that stays up: a seed, a keeper of tasks, or the sidecar of an agent')
    .option('--json', 'say that it is up in one line of JSON')
    .addHelpText(
      'after',
      '\nFlags override REACH_* variables, which override reach.yaml. SIGHUP reloads, and SIGTERM drains.\n' +
        examples(
          'reach up',
          'reach up --config billing.yaml --http 127.0.0.1:7780',
          'reach up --listen 0.0.0.0:4001 --announce seed.example.com:4001',
          'reach up --relay --listen 0.0.0.0:4001 --listen ws://0.0.0.0:8080'
        )
    )
    .action(async (options) => (await import('../commands/up.ts')).up(options))

  const config = program
    .command('config')
    .description('check reach.yaml, or print its JSON Schema')
    .addHelpText('after', examples('reach config check', 'reach config schema'))

  withSettings(config.command('check'))
    .description('check the settings that `reach up` would run with, and start nothing')
    .argument('[file]', 'the same as --config')
    .option('--json', 'print the settings in force, without secrets')
    .addHelpText('after', examples('reach config check', 'reach config check billing.yaml --json'))
    .action(async (file, options) => (await import('../commands/config.ts')).check(file, options))

  const sameForAll = 'The schema is the same for every team.'
  config
    .command('schema')
    .description('print the JSON Schema of reach.yaml, for an editor')
    .option('--json', 'it is JSON anyway')
    .addOption(refusedOption('--team <name>', sameForAll))
    .addOption(refusedOption('--bootstrap <address>', sameForAll))
    .addHelpText('after', examples('reach config schema > reach.schema.json'))
    .action(async () => (await import('../commands/config.ts')).schema())
}
