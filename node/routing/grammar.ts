/** The grammar of the commands that look into a node's routing. */
import type { Command } from 'commander'
import { examples, joiningCommand } from '../cli/grammar.ts'
import { withRoutingOptions } from './options.ts'

export function addRoutingCommands(program: Command): void {
  withRoutingOptions(joiningCommand(program, 'explain'))
    .description('show where a call would go, with each score, and why not elsewhere')
    .argument('<capability...>', 'its name, or words that say what it should do')
    .option('--intent', 'take a single word for an intent too, and not for a name')
    .option('--from <instance>', 'as this agent or peer ID sees it, with the load, speed and failures that it has met')
    .option('--all', 'with --from: every instance of the agent, if it has several')
    .option('--json', 'print as JSON')
    .addHelpText(
      'after',
      examples(
        'reach explain invoice.verify --from desk',
        `reach explain invoice.verify --version '^2' --tag region=eu`,
        'reach explain check this invoice'
      )
    )
    .action(async (words, options) => (await import('./explain.ts')).explain(words.join(' '), options))

  joiningCommand(program, 'reset-breaker')
    .description('make callers forget the failures of a provider that has been mended')
    .argument('<provider>', 'a peer ID, or the name of an agent')
    .option('--capability <name>', 'only for this capability')
    .option('--from <instance>', 'only at this agent or peer ID (default: at every node)')
    .option('--json', 'print as JSON')
    .addHelpText(
      'after',
      examples('reach reset-breaker billing', 'reach reset-breaker billing --capability invoice.pay --from desk')
    )
    .action(async (provider, options) => (await import('./reset-breaker.ts')).resetBreaker(provider, options))
}
