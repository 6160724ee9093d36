// The MCP SDK's client, with `reach mcp` over stdio.
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { operationsOf } from './work.js'

export async function connect({ program, execArgv }) {
  const client = new Client({ name: 'bench', version: '1.0.0' }, { versionNegotiation: { mode: 'auto' } })
  const args = [...execArgv, program, 'mcp', '--no-config']
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args, env: process.env, stderr: 'ignore' })
  )
  async function use(name, given, options) {
    const { isError, content, structuredContent } = await client.callTool({ name, arguments: given }, options)
    if (isError) throw new Error(content[0].text)
    return structuredContent
  }
  const operations = operationsOf({
    call: (capability, input) => use('reach_call', { capability, input }),
    async send(capability, input) {
      const { task } = await use('reach_call', { capability, input, task: true })
      return (await use('reach_task', { task })).result
    },
    stream: (capability, input, onChunk) =>
      use('reach_call', { capability, input }, { onprogress: ({ message }) => onChunk(JSON.parse(message)) })
  })
  return { operations, close: () => client.close() }
}
