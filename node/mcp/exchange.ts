/** One call of a tool, with its progress and questions, over however many requests that takes. */
import { randomUUID } from 'node:crypto'
import {
  inputRequired,
  isSpecType,
  type CallToolResult,
  type InputRequiredResult,
  type ServerContext
} from '@modelcontextprotocol/server'
import type { CallOptions } from 'agent-reach'
import { z } from 'zod'
import { isMapping } from '../common/shapes.ts'
import { formatJson } from '../json.ts'
import { askingOf, canAnswer, type Asking } from './questions.ts'
import { LOG_LEVELS, NO_TIMEOUT_MS, type ClientTraits } from './shared.ts'

const progressSchema = z.strictObject({
  progress: z.number(),
  total: z.number().optional(),
  message: z.string().optional(),
  _meta: z.unknown().optional()
})
const logSchema = z.strictObject({
  log: z.object({ level: z.enum(LOG_LEVELS), data: z.json(), logger: z.string().optional() })
})

const RESPONSES = {
  'elicitation/create': isSpecType.ElicitResult,
  'sampling/createMessage': isSpecType.CreateMessageResultWithTools,
  'roots/list': isSpecType.ListRootsResult
}

interface Open extends Asking {
  resolve(this: void, response: unknown): void
}

export class Exchange {
  readonly client: ClientTraits
  /** From revision 2026-07-28 a question ends the request, and the client comes back with the answer. */
  private readonly asksInRounds: boolean
  private readonly canceling = new AbortController()
  private readonly open = new Map<string, Open>()
  private readonly gathering: Open[] = []
  private responses: Record<string, unknown> = {}
  private request: ServerContext['mcpReq'] | undefined
  private outcome!: Promise<CallToolResult>
  private onQuestion: (() => void) | undefined
  private lastProgress: number | undefined
  private asked = 0

  constructor(client: ClientTraits, asksInRounds: boolean) {
    this.client = client
    this.asksInRounds = asksInRounds
  }

  get signal(): AbortSignal {
    return this.canceling.signal
  }

  get callOptions(): CallOptions {
    const onRestart = () => {
      this.open.clear()
      this.gathering.length = 0
    }
    return { signal: this.signal, onProgress: this.progress, onAsk: (question) => this.ask(question), onRestart }
  }

  begin(work: (exchange: Exchange) => Promise<CallToolResult>): void {
    // Later, so that the first request is attended before the work can speak.
    this.outcome = Promise.resolve(this).then(work)
    this.outcome.catch(() => {})
  }

  cancel(why: string): void {
    this.canceling.abort(new Error(why))
  }

  /** Gives the result, or the questions that are open. */
  async attend({ mcpReq: request }: ServerContext): Promise<CallToolResult | InputRequiredResult> {
    const onAbort = () => this.cancel('its MCP client canceled it.')
    if (request.signal.aborted) onAbort()
    request.signal.addEventListener('abort', onAbort)
    this.request = request
    this.responses = { ...request.inputResponses }
    try {
      const result = await new Promise<CallToolResult | undefined>((resolve, reject) => {
        this.outcome.then(resolve, reject)
        // A turn later, so that a result, or a question asked with it, comes first.
        this.onQuestion = () => setImmediate(resolve, undefined)
        this.settleQuestions()
      })
      if (result) return result
      const inputRequests = Object.fromEntries(Array.from(this.open, ([key, open]) => [key, open.request]))
      return inputRequired({ inputRequests, requestState: randomUUID() })
    } finally {
      request.signal.removeEventListener('abort', onAbort)
      this.request = this.onQuestion = undefined
    }
  }

  /** Resolves once the update is written, so that a slow client slows the work. */
  readonly progress = async (update: unknown): Promise<void> => {
    const { request } = this
    const { log } = (this.client.logLevel && logSchema.safeParse(update).data) ?? {}
    if (log) return request?.notify({ method: 'notifications/message', params: log }).catch(() => {})
    const progressToken = request?._meta?.progressToken
    if (progressToken === undefined) return
    // A parse that fails is slow, and most updates are not in MCP's form.
    const shaped = isMapping(update) && 'progress' in update ? progressSchema.safeParse(update).data : undefined
    const { _meta, ...given } = shaped ?? {
      progress: (this.lastProgress ?? 0) + 1,
      message: typeof update === 'string' ? update : formatJson(update, 0)
    }
    // MCP's progress only rises, and work that has failed over starts again.
    if (given.progress <= (this.lastProgress ?? -Infinity)) return
    this.lastProgress = given.progress
    await request?.notify({ method: 'notifications/progress', params: { ...given, progressToken } }).catch(() => {})
  }

  /** `alone` does not wait for those that the server asks with it. */
  readonly ask = async (question: unknown, alone = false): Promise<unknown> => {
    const asking = askingOf(question)
    if (!canAnswer(this.client.capabilities, asking.request)) {
      const advice = 'Use reach_call with task: true, and answer through reach_task.'
      throw new Error(`This MCP client does not take ${asking.request.method}. ${advice}`)
    }
    if (!this.asksInRounds) return asking.answerIn(await this.push(asking))
    const response = await new Promise((resolve) => {
      this.gathering.push({ ...asking, resolve })
      if (!alone && this.gathering.length < (asking.together ?? 1)) return
      for (const open of this.gathering.splice(0)) {
        const isFree = open.key !== undefined && !this.open.has(open.key)
        this.open.set(isFree ? open.key! : `question-${++this.asked}`, open)
      }
      this.settleQuestions()
    })
    return asking.answerIn(response)
  }

  private async push({ request: { method, params } }: Asking): Promise<unknown> {
    const { request } = this
    if (!request) throw new Error('The call has ended.')
    const needsId = params && 'url' in params
    const asked = new AbortController()
    const withdraw = () => asked.abort('The call has ended.')
    this.outcome.then(withdraw, withdraw)
    const sent = {
      method,
      params: needsId ? { ...params, elicitationId: params.elicitationId ?? randomUUID() } : params
    }
    return request.send(sent, { signal: asked.signal, timeout: NO_TIMEOUT_MS })
  }

  /** A question whose response is missing or unsound stays open, and is asked again. */
  private settleQuestions(): void {
    for (const [key, { request, resolve }] of this.open) {
      const response = this.responses[key]
      if (!RESPONSES[request.method](response)) continue
      delete this.responses[key]
      this.open.delete(key)
      resolve(response)
    }
    if (this.open.size > 0) this.onQuestion?.()
  }
}
