/** The grammar of `reach bridge`. */
import type { Command } from 'commander'
import { examples } from '../cli/grammar.ts'
import { withNodeSettings } from '../up/grammar.ts'
import { addA2aBridge } from './a2a/grammar.ts'
import { addMcpBridge } from './mcp/grammar.ts'
import { addMqttBridge } from './mqtt/grammar.ts'

export function addBridgeCommands(program: Command): void {
  const bridge = program
    .command('bridge')
    .description('join a server or an agent of another protocol to the team, unchanged')
    .addHelpText(
      'after',
      examples('reach bridge mcp --prefix files -- npx -y @modelcontextprotocol/server-filesystem .')
    )
  addMcpBridge(bridge)
  addA2aBridge(bridge)
  addMqttBridge(bridge)
  for (const kind of bridge.commands) {
    kind.option('--start-timeout <duration>', 'how long one attempt to connect may take (default: 1m)')
    withNodeSettings(kind, "the bridge's").option('--json', 'say that it is up in one line of JSON')
  }
}
