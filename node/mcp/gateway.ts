/** The team as an MCP server, whatever the transport and the revision. */
import {
  CLIENT_CAPABILITIES_META_KEY,
  isInputRequiredResult,
  LOG_LEVEL_META_KEY,
  McpServer,
  ProtocolError,
  ProtocolErrorCode,
  type CallToolRequestParams,
  type CallToolResult,
  type ServerContext
} from '@modelcontextprotocol/server'
import type { ReachNode } from 'agent-reach'
import type { DirectTool } from './direct-tool.ts'
import { Exchange } from './exchange.ts'
import { FIXED_TOOLS } from './fixed-tools.ts'
import { failureOf, protocolErrorIn, resultOf } from './results.ts'
import { CLIENT_KEY, clientSchema, IMPLEMENTATION, type ClientTraits } from './shared.ts'
import { ToolList } from './tool-list.ts'
import { fromMcpJson } from './values.ts'

/** Calls whose client has been asked a question, and has yet to come back. */
const MAX_WAITING = 4096
const ANSWER_MS = 3_600_000

const INSTRUCTIONS =
  'These tools reach a team of agents. Find a capability with reach_search, read its input with reach_describe, and ' +
  'run it with reach_call.'

type Era = 'legacy' | 'modern'

export class Gateway {
  readonly tools: ToolList
  private readonly node: ReachNode
  private readonly maxWaiting: number
  private readonly waiting = new Map<string, { name: string; exchange: Exchange; timer: NodeJS.Timeout }>()

  constructor(node: ReachNode, maxWaiting = MAX_WAITING) {
    this.node = node
    this.maxWaiting = maxWaiting
    this.tools = new ToolList(node)
  }

  /** For one connection or session, or over HTTP for one request of revision 2026-07-28. */
  serverFor(era: Era): McpServer {
    const capabilities = { tools: { listChanged: true }, logging: {} }
    const outer = new McpServer(IMPLEMENTATION, { capabilities, instructions: INSTRUCTIONS })
    const { server } = outer
    let logLevel: string | undefined
    // The SDK checks Mcp-Param headers against this.
    outer.toolInputSchemaJson = (name) => this.tools.get(name)?.definition.inputSchema
    server.setRequestHandler('logging/setLevel', ({ params }) => {
      logLevel = params.level
      return {}
    })
    server.setRequestHandler('tools/list', async () => {
      await this.tools.refresh()
      return { tools: [...Array.from(FIXED_TOOLS.values(), ({ definition }) => definition), ...this.tools.definitions] }
    })
    server.setRequestHandler('tools/call', async ({ params }, ctx) => {
      const envelope = ctx.mcpReq.envelope as Record<string, unknown> | undefined
      const client = clientSchema.parse(
        era === 'modern'
          ? { capabilities: envelope?.[CLIENT_CAPABILITIES_META_KEY], logLevel: envelope?.[LOG_LEVEL_META_KEY] }
          : { capabilities: server.getClientCapabilities() ?? {}, logLevel }
      )
      const result = await this.call(params, ctx, client, era)
      return isInputRequiredResult(result) ? result : server.projectCallToolResult(result, undefined)
    })
    return outer
  }

  /** As `serverFor`, and tells its client of changes for as long as it is open. */
  lastingServerFor(era: Era, onClose?: () => void): McpServer {
    const outer = this.serverFor(era)
    const stop = this.tools.onChange(() => void outer.server.sendToolListChanged().catch(() => {}))
    outer.server.onclose = () => {
      stop()
      onClose?.()
    }
    return outer
  }

  /** Cancels the calls that wait for an answer, which no client can bring any more. */
  close(): void {
    for (const state of this.waiting.keys()) this.takeWaiting(state).cancel('its MCP server has stopped.')
  }

  private async call(params: CallToolRequestParams, ctx: ServerContext, client: ClientTraits, era: Era) {
    const { name } = params
    const state = ctx.mcpReq.requestState<string>()
    if (state !== undefined && this.waiting.get(state)?.name !== name) {
      const message = 'Invalid or expired requestState. The call that asked may have run in part.'
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, message, { reason: 'invalid_request_state' })
    }
    const exchange = state === undefined ? new Exchange(client, era === 'modern') : this.takeWaiting(state)
    if (state === undefined) exchange.begin(await this.workFor(params))
    const result = await exchange.attend(ctx)
    if (isInputRequiredResult(result)) this.keepWaiting(result.requestState!, name, exchange)
    return result
  }

  private async workFor({ name, arguments: args = {} }: CallToolRequestParams) {
    const fixed = FIXED_TOOLS.get(name)
    if (!fixed && !this.tools.get(name)) await this.tools.refresh()
    const direct = this.tools.get(name)
    if (!fixed && !direct) throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool "${name}".`)
    return async (exchange: Exchange): Promise<CallToolResult> => {
      try {
        return await (fixed ? fixed.run(this.node, args, exchange) : this.callDirect(direct!, args, exchange))
      } catch (error) {
        const original = direct?.isBridged ? protocolErrorIn(error) : undefined
        if (original) throw original
        return failureOf(error)
      }
    }
  }

  private async callDirect(tool: DirectTool, args: Record<string, unknown>, exchange: Exchange) {
    const { capability, isBridged, isWrapped } = tool
    const input = isBridged ? { ...args, [CLIENT_KEY]: exchange.client } : fromMcpJson(isWrapped ? args.input : args)
    return resultOf(await this.node.call(capability, input, exchange.callOptions), isBridged)
  }

  private keepWaiting(state: string, name: string, exchange: Exchange): void {
    const giveUp = (which: string) => this.takeWaiting(which).cancel('its MCP client did not answer a question.')
    if (this.waiting.size >= this.maxWaiting) giveUp(this.waiting.keys().next().value!)
    this.waiting.set(state, { name, exchange, timer: setTimeout(giveUp, ANSWER_MS, state).unref() })
  }

  private takeWaiting(state: string): Exchange {
    const { exchange, timer } = this.waiting.get(state)!
    this.waiting.delete(state)
    clearTimeout(timer)
    return exchange
  }
}
