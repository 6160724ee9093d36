/** Moves jobs to an MCP server as tool calls, and its progress, log messages and questions back. */
import { setTimeout as delay } from 'node:timers/promises'
import {
  CLIENT_CAPABILITIES_META_KEY,
  isInputRequiredResult,
  LOG_LEVEL_META_KEY,
  ProtocolError,
  ProtocolErrorCode,
  SdkError,
  SdkErrorCode,
  SERVER_INFO_META_KEY,
  type CallToolResult,
  type Client,
  type ClientCapabilities,
  type InputRequiredResult,
  type Tool
} from '@modelcontextprotocol/client'
import { ReachError } from 'agent-reach'
import { formatDuration } from '../../common/durations.ts'
import { Line } from '../../common/turns.ts'
import { isReachError } from '../../failure.ts'
import { CLIENT_KEY, clientSchema, LOG_LEVELS, NO_TIMEOUT_MS, questionSchema } from '../../mcp/shared.ts'
import type { ClientTraits } from '../../mcp/shared.ts'
import { toMcpJson } from '../../mcp/values.ts'
import type { Log } from '../../provide/adapter.ts'
import { CANCEL_GRACE_MS, type Job } from '../../provide/job.ts'
import { reasonFor, wasRefused } from './errors.ts'
import { STREAM_KEY } from './url-transport.ts'

/** Before a retry for which the server asked with no question. */
const ROUND_PAUSE_MS = 250

interface Call {
  job: Job
  client: ClientTraits | undefined
  /** Runs from junk that may have been its answer, until it shows that it is still at work. */
  doubt?: NodeJS.Timeout
  openQuestions: number
}

export interface CallsOptions {
  serial: boolean
  roots: boolean
  log: Log
  hangTimeout: number
  /** A call got junk in place of its answer. `why` is a sentence. */
  onGarbled(this: void, why: string): void
  /** A call has failed in a way that casts doubt on the server. */
  onTrouble(this: void): void
}

/** Roots can widen what a server lets its tools touch, so a caller has a say in them only if the user says so. */
export const askable = (roots: boolean): ClientCapabilities => ({
  elicitation: { form: {}, url: {} },
  sampling: {},
  ...(roots && { roots: {} })
})

function withoutServerInfo({ _meta, ...result }: CallToolResult): object {
  const { [SERVER_INFO_META_KEY]: _info, ...meta } = _meta ?? {}
  return Object.keys(meta).length > 0 ? { ...result, _meta: meta } : result
}

export class Calls {
  private readonly client: Client
  private readonly options: CallsOptions
  private readonly line: Line
  private readonly running = new Map<string, Call>()
  /** The server does not say when it has stopped a canceled call, which may yet speak. */
  private readonly canceled = new Set<Job>()
  private hasCalledSinceJunk = false

  constructor(client: Client, options: CallsOptions) {
    this.client = client
    this.options = options
    this.line = new Line(options.serial ? 1 : Infinity)
    const asked = ['elicitation/create', 'sampling/createMessage', ...(options.roots ? ['roots/list'] : [])]
    for (const method of asked) {
      client.setRequestHandler(
        method as 'elicitation/create',
        (request) => this.passQuestion(request) as Promise<never>
      )
    }
    client.setNotificationHandler('notifications/message', ({ params }) => this.passLog(params))
  }

  get isIdle(): boolean {
    return this.running.size === 0
  }

  start(tool: Tool, job: Job): void {
    void this.line.run(() => this.run(tool, job))
  }

  /**
   * A server's own log looks the same as a spoilt answer, so a call fails only if silence follows. Junk that can be
   * no newer call's answer is a sign of life. `id` names the call, where the transport knows it.
   */
  readonly takeJunk = (text: string, id?: string): void => {
    const { hangTimeout, onGarbled } = this.options
    const isAlive = id !== undefined || !this.hasCalledSinceJunk
    this.hasCalledSinceJunk = false
    for (const call of id === undefined ? this.running.values() : [this.running.get(id)]) {
      if (!call || call.openQuestions > 0 || (call.doubt && !isAlive)) continue
      clearTimeout(call.doubt)
      call.doubt = setTimeout(() => {
        const what = `what is not MCP, and then no answer for ${formatDuration(hangTimeout)}`
        call.job.garbled(`${what}: "${text}"`, 'UNREACHABLE')
        onGarbled(`It sent ${what}. If that was only its log, raise hangTimeout.`)
      }, hangTimeout).unref()
    }
  }

  private trust(call: Call | undefined): void {
    clearTimeout(call?.doubt)
    delete call?.doubt
  }

  private async run(tool: Tool, job: Job): Promise<void> {
    if (job.isEnded) return
    const canceling = new AbortController()
    let isFirstRound = true
    try {
      const { [CLIENT_KEY]: traits, ...args } = toMcpJson(job.input ?? {}) as Record<string, unknown>
      const client = traits === undefined ? undefined : clientSchema.safeParse(traits).data
      const params = { name: tool.name, arguments: args, ...this.envelopeFor(client) }
      const options = {
        signal: canceling.signal,
        timeout: NO_TIMEOUT_MS,
        relatedRequestId: job.id,
        allowInputRequired: true,
        toolDefinition: { name: tool.name, inputSchema: tool.inputSchema },
        onprogress: (update: object) => {
          this.trust(this.running.get(job.id))
          void job.progress(update)
        }
      }
      const call = { job, client, openQuestions: 0 }
      this.running.set(job.id, call)
      job.onCancel = ({ message }) => canceling.abort(message)
      job.reached()
      for (let more = {}; ; isFirstRound = false) {
        this.hasCalledSinceJunk = true
        const result: unknown = await this.client.callTool({ ...params, ...more }, options)
        if (!isInputRequiredResult(result)) return job.succeed(withoutServerInfo(result as CallToolResult))
        more = await this.answer(call, result, canceling.signal)
      }
    } catch (error) {
      this.fail(job, error, isFirstRound)
    } finally {
      this.trust(this.running.get(job.id))
      this.running.delete(job.id)
    }
  }

  /** From revision 2026-07-28, each request says what its client can do. */
  private envelopeFor(client: ClientTraits | undefined): object {
    if (!client || this.client.getProtocolEra() !== 'modern') return {}
    const { roots, ...others } = client.capabilities
    const capabilities = this.options.roots ? { ...others, roots } : others
    return { _meta: { [CLIENT_CAPABILITIES_META_KEY]: capabilities, [LOG_LEVEL_META_KEY]: client.logLevel } }
  }

  private async answer(call: Call, { inputRequests = {}, requestState }: InputRequiredResult, signal: AbortSignal) {
    const requests = Object.entries(inputRequests)
    const together = requests.length > 1 ? { together: requests.length } : {}
    const questions = requests.map(([key, request]) => {
      const { data } = questionSchema.safeParse({ ...request, key, ...together })
      if (data && (data.method !== 'roots/list' || this.options.roots)) return data
      throw new SdkError(SdkErrorCode.InvalidResult, `the request "${key}" is not one that this bridge passes on`)
    })
    this.trust(call)
    if (questions.length === 0) await delay(ROUND_PAUSE_MS, undefined, { signal })
    const answers = await Promise.all(questions.map(async (one) => [one.key, await this.ask(call, one)]))
    return { requestState, ...(answers.length > 0 && { inputResponses: Object.fromEntries(answers) }) }
  }

  private async ask(call: Call, question: object): Promise<unknown> {
    this.trust(call)
    call.openQuestions++
    return toMcpJson(await call.job.ask(question).finally(() => call.openQuestions--))
  }

  private fail(job: Job, error: unknown, isFirstRound: boolean): void {
    if (job.cancel) {
      this.canceled.add(job)
      setTimeout(() => this.canceled.delete(job), CANCEL_GRACE_MS).unref()
      return job.lose('was told to stop')
    }
    if (isReachError(error)) {
      const outcome = this.running.has(job.id) ? 'failed' : 'not-run'
      return job.fail(new ReachError(error.code, error.message, { outcome, final: true }))
    }
    if (error instanceof ProtocolError) {
      const { code, message, data } = error
      const name = code === (ProtocolErrorCode.InvalidParams as number) ? 'INVALID_INPUT' : 'HANDLER_FAILED'
      const final = code !== (ProtocolErrorCode.InternalError as number)
      return job.fail(new ReachError(name, message, { final, details: { mcpError: { code, message, data } } }))
    }
    if (error instanceof SdkError && error.code === SdkErrorCode.InvalidResult)
      return job.garbled(`what cannot be used: ${reasonFor(error)}`)
    this.options.onTrouble()
    if (!isFirstRound || !wasRefused(error)) return job.lose(`failed: ${reasonFor(error)}`)
    const message = `The server behind "${job.capability}" did not take the call: ${reasonFor(error)}.`
    job.fail(new ReachError('UNREACHABLE', message, { outcome: 'not-run' }))
  }

  /** Over stdio the server's own messages name no call. To guess would show one caller what belongs to another. */
  private sourceOf({ _meta, ...params }: Record<string, unknown> = {}): { call: Call | undefined; params: object } {
    const { [STREAM_KEY]: stream, ...meta } = (_meta ?? {}) as Record<string, unknown>
    const clean = Object.keys(meta).length > 0 ? { ...params, _meta: meta } : params
    if (typeof stream === 'string') return { call: this.running.get(stream), params: clean }
    const [sole] = this.running.size === 1 ? this.running.values() : []
    const isClear = sole && [...this.canceled].every(({ ctx }) => ctx.caller.id === sole.job.ctx.caller.id)
    return { call: isClear ? sole : undefined, params: clean }
  }

  private async passQuestion(request: { method: string; params?: Record<string, unknown> }): Promise<unknown> {
    const { call, params } = this.sourceOf(request.params)
    if (call) return this.ask(call, { method: request.method, params })
    if (this.isIdle) throw new Error('There is no call under way, and so nobody to ask.')
    throw new Error('The bridge cannot tell which of several calls this question belongs to. Run it with --serial.')
  }

  private passLog(message: { level: (typeof LOG_LEVELS)[number]; data?: unknown }): void {
    const { call, params } = this.sourceOf(message)
    this.trust(call)
    const reaches = (least: typeof message.level) => LOG_LEVELS.indexOf(message.level) >= LOG_LEVELS.indexOf(least)
    if (call?.client?.logLevel && reaches(call.client.logLevel)) void call.job.progress({ log: params })
    else if (reaches('warning')) this.options.log(`${message.level}: ${JSON.stringify(message.data)?.slice(0, 2000)}`)
  }
}
