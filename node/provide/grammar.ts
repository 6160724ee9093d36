/** The grammar of `reach provide`. */
import { Option, type Command } from 'commander'
import { collect } from '../cli/arguments.ts'
import { examples } from '../cli/grammar.ts'
import { withNodeSettings } from '../up/grammar.ts'

export function addProvideCommand(program: Command): void {
  const provide = program
    .command('provide')
    .description('provide a capability by running a program for each job')
    .usage('[options] <capability> -- <command...>')
    .argument('<capability>', 'its name')
    .argument('<command...>', 'a program and its arguments, run with no shell')
    .addOption(new Option('--text', 'the program reads and writes plain text, in place of JSON').conflicts('messages'))
    .option('--messages', 'it reads and writes a JSON message on each line, for progress and questions')
    .option('--description <text>', 'what the capability does')
    .option('--idempotent', 'running a job twice is harmless, so it may be retried')
    .option('--concurrency <count>', 'how many run at once (default: 8)')
    .option('--timeout <duration>', 'for calls that give none (default: 2m)')
    .option(
      '--set <key=value>',
      'any other key of a capability in reach.yaml; @file reads a file (repeatable)',
      collect
    )
  withNodeSettings(provide, "the capability's")
    .option('--json', 'say that it is up in one line of JSON')
    .addHelpText(
      'after',
      '\nThe program gets the input on standard input, and writes the result to standard output.\n' +
        examples(
          'reach provide text.sort --text -- sort',
          'reach provide invoice.total --idempotent -- jq .total',
          'reach provide invoice.verify --set version=1.2.0 --set input=@invoice.schema.json -- python3 verify.py'
        )
    )
    .action(async (capability, command, options) =>
      (await import('../commands/provide.ts')).provide(capability, command, options)
    )
}
