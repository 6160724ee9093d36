/** An MCP server with as many tools as a trial wants, whose results are as long as their caller asks. */
import { createInterface } from 'node:readline'
import { padded, times } from './parts.js'

const RESULTS = {
  initialize: () => ({
    protocolVersion: '2025-11-25',
    capabilities: { tools: {} },
    serverInfo: { name: 'trial', version: '1.0.0' }
  }),
  ping: () => ({}),
  'tools/list': (count) => ({ tools: times(count, (at) => ({ name: `tool${at}`, inputSchema: { type: 'object' } })) }),
  'tools/call': () => ({ content: [] })
}

/** A notification gets none. */
export function answerTo({ id, method, params }, toolCount) {
  if (id === undefined) return undefined
  const result = RESULTS[method]?.(toolCount)
  const text = JSON.stringify({
    jsonrpc: '2.0',
    id,
    ...(result ? { result } : { error: { code: -32601, message: method } })
  })
  return method === 'tools/call' ? padded(text, params.arguments.mebibytes) : text
}

if (process.argv[1] === import.meta.filename) {
  for await (const line of createInterface(process.stdin)) {
    const answer = answerTo(JSON.parse(line), Number(process.argv[2]))
    if (answer) for (const part of [answer, '\n']) process.stdout.write(part)
  }
}
