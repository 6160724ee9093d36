/** The grammar of `reach mcp`. */
import type { Command } from 'commander'
import { collect } from '../cli/arguments.ts'
import { examples } from '../cli/grammar.ts'
import { withNodeSettings } from '../up/grammar.ts'

export function addMcpCommand(program: Command): void {
  const mcp = program
    .command('mcp')
    .description("serve the team's capabilities to an MCP client, over stdio or HTTP")
    .option('--tool <capability>', 'also offer this as a tool of its own; * stands for any text (repeatable)', collect)
    .option('--http <address>', 'serve at /mcp of the HTTP API here, in place of stdio')
  withNodeSettings(mcp, 'mcp-client')
    .option('--json', 'with --http, say that it is up in one line of JSON')
    .addHelpText('after', examples('reach mcp', 'reach mcp --tool "invoice.*" --http 127.0.0.1:7780'))
    .action(async (options) => (await import('./command.ts')).mcp(options))
}
