/** The grammar of `reach bridge a2a`. */
import type { Command } from 'commander'
import { collect } from '../../cli/arguments.ts'
import { examples } from '../../cli/grammar.ts'

export function addA2aBridge(bridge: Command): void {
  bridge
    .command('a2a')
    .description("provide an A2A agent's skills as capabilities")
    .argument('<url>', "the agent's address, or that of its card")
    .option('--prefix <name>', "goes before each skill's id (default: the card's name)")
    .option('--skill <id>', 'share only this skill (repeatable)', collect)
    .option('--idempotent <id>', 'this skill may run twice, and so fail over; * for all (repeatable)', collect)
    .option('--header <name:value>', 'add to each request; @file reads them from a file (repeatable)', collect)
    .option('--endpoint <url>', 'where to send messages, in place of the address in the card')
    .option('--concurrency <count>', 'how many tasks of one skill run at once (default: 256)')
    .option('--timeout <duration>', 'for calls that give none (default: 2m)')
    .option('--check-every <duration>', 'how often the card is read again (default: 5s)')
    .addHelpText(
      'after',
      examples(
        'reach bridge a2a http://127.0.0.1:9999',
        'reach bridge a2a https://travel.example.com --prefix travel --skill book --header @headers.txt'
      )
    )
    .action(async (url, options) => (await import('./command.ts')).bridgeA2a(url, options))
}
