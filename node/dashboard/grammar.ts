/** The grammar of `reach dashboard`. */
import type { Command } from 'commander'
import { collect } from '../cli/arguments.ts'
import { examples, joiningCommand } from '../cli/grammar.ts'

export function addDashboardCommand(program: Command): void {
  joiningCommand(program, 'dashboard')
    .description("serve a live page of the team's agents, traffic, tasks and traces")
    .option('--http <address>', 'where to serve it: host:port, or a port on loopback', '127.0.0.1:7790')
    .option('--origin <url>', 'another address that browsers open it at, such as a proxy (repeatable)', collect)
    .option('--token-file <file>', 'its tokens, one a line, made if missing (default: dashboard-token in the home)')
    .option('--json', 'say where it is as JSON')
    .addHelpText('after', examples('reach dashboard', 'reach dashboard --http 8000 --origin https://reach.example.com'))
    .action(async (options) => (await import('./command.ts')).dashboard(options))
}
