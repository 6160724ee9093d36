import type { ConfigFlags } from '../../config/load.ts'
import { UsageError } from '../../failure.ts'
import { headersOf, runBridge } from '../command.ts'
import { SERVERS_NAME } from './settings.ts'

const SAME_AS_KEYS = ['hide', 'idempotent', 'concurrency', 'serial', 'roots', 'timeout', 'hangTimeout'] as const

interface Flags extends ConfigFlags, Partial<Record<(typeof SAME_AS_KEYS)[number], unknown>> {
  prefix?: string
  tool?: string[]
  header?: string[]
}

export async function bridgeMcp(server: string[], flags: Flags): Promise<void> {
  const isUrl = server.length === 1 && /^\w+:\/\//.test(server[0]!)
  // Without the mark, an option that was meant for the server could be taken as this command's.
  if (!isUrl && process.argv.at(-server.length - 1) !== '--')
    throw new UsageError(`Give a URL, or put -- before the program: reach bridge mcp -- ${server.join(' ')}`)
  const { prefix = SERVERS_NAME, tool: tools, header } = flags
  const given = {
    ...(isUrl ? { url: server[0] } : { command: server }),
    ...Object.fromEntries(SAME_AS_KEYS.map((key) => [key, flags[key]])),
    prefix,
    tools,
    headers: header && (await headersOf(header))
  }
  const places = { name: '--prefix', tools: '--tool', headers: '--header', url: 'the server', command: 'the server' }
  await runBridge({ kind: 'mcp', name: ['', SERVERS_NAME].includes(prefix) ? 'mcp' : prefix, given, places }, flags)
}
