/** The grammar of `reach bridge mcp`. */
import type { Command } from 'commander'
import { collect } from '../../cli/arguments.ts'
import { examples } from '../../cli/grammar.ts'

export function addMcpBridge(bridge: Command): void {
  bridge
    .command('mcp')
    .description("provide an MCP server's tools as capabilities")
    .usage('[options] <url> | [options] -- <command...>')
    .argument('<server...>', 'its URL, or a program and its arguments, run with no shell')
    .option('--prefix <name>', `goes before each tool's name; "" for none (default: the server's own name)`)
    .option('--tool <name>', 'share only this tool; * stands for any text (repeatable)', collect)
    .option('--hide <name>', 'leave this tool out (repeatable)', collect)
    .option('--idempotent <name>', 'this tool may run twice, as those that only read may (repeatable)', collect)
    .option(
      '--header <name:value>',
      'add to each request to the URL; @file reads them from a file (repeatable)',
      collect
    )
    .option('--concurrency <count>', 'how many calls of one tool run at once (default: 256)')
    .option('--serial', 'give the server one call at a time, whatever the tool')
    .option('--roots', 'let the server ask a caller for its roots')
    .option('--timeout <duration>', 'for calls that give none (default: 2m)')
    .option('--hang-timeout <duration>', 'how long the server may leave a ping unanswered (default: 20s)')
    .addHelpText(
      'after',
      examples(
        'reach bridge mcp --prefix files --tool "read_*" -- npx -y @modelcontextprotocol/server-filesystem .',
        'reach bridge mcp http://127.0.0.1:3001/mcp --header @headers.txt'
      )
    )
    .action(async (server, options) => (await import('./command.ts')).bridgeMcp(server, options))
}
