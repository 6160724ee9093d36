/** The grammar of the commands that find providers and steer them. */
import { InvalidArgumentError, type Command } from 'commander'
import { parseCount } from '../cli/arguments.ts'
import { examples, joiningCommand, parseTimeout } from '../cli/grammar.ts'

function parseWeight(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) > 0 && Number(text) <= 1e6) return Number(text)
  throw new InvalidArgumentError('Give a number above 0 and up to 1000000. For no work at all, use `reach drain`.')
}

function instanceCommand(program: Command, name: string): Command {
  return joiningCommand(program, name)
    .argument('<instance>', 'a peer ID, or the name of an agent')
    .option('--all', 'every instance of the agent, if it has several')
    .option('--capability <name>', 'only this capability')
    .option('--json', 'print as JSON')
}

export function addSteeringCommands(program: Command): void {
  joiningCommand(program, 'find')
    .description('search the capabilities on offer, best match first')
    .argument('<query...>', 'a name, or what it should do, in English or Chinese')
    .option('--limit <count>', 'the most to show', parseCount, 10)
    .option('--json', 'print everything, schemas and addresses included, as JSON')
    .addHelpText('after', examples('reach find check an invoice', 'reach find 查询订单 --limit 3 --json'))
    .action(async (words, options) => (await import('../commands/ls.ts')).find(words.join(' '), options))

  instanceCommand(program, 'drain')
    .description('give an instance no new work, and let it finish what it has')
    .option('--wait <duration>', 'wait so long for its work to end, and fail if some is left', parseTimeout)
    .addHelpText(
      'after',
      examples('reach drain billing --wait 5m', 'reach drain billing --all --capability invoice.pay')
    )
    .action(async (instance, options) => (await import('./steer.ts')).drain(instance, options))

  instanceCommand(program, 'resume')
    .description('undo `reach drain`')
    .addHelpText('after', examples('reach resume billing'))
    .action(async (instance, options) => (await import('./steer.ts')).resume(instance, options))

  instanceCommand(program, 'weight')
    .description("show or set an instance's share of work, until it restarts")
    .argument('[weight]', 'relative to the other providers, which have 1 by default', parseWeight)
    .addHelpText(
      'after',
      examples('reach weight billing --all', 'reach weight billing 0.1 --capability invoice.verify')
    )
    .action(async (instance, weight, options) => (await import('./steer.ts')).weight(instance, weight, options))
}
