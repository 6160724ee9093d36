/** Posts a task's ending to the URL that its sender gave, at least once, across restarts. */
import { createHash, randomUUID } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import { finished } from 'node:stream/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Task } from 'agent-reach'
import { z } from 'zod'
import { Turns } from '../common/turns.ts'
import { hasCode, messageOf } from '../failure.ts'
import { formatJson } from '../json.ts'
import { endingOf, hasEnded } from '../tasks/ending.ts'
import type { HttpApi } from './api.ts'
import { CallbackFolder, type Callback } from './callback-folder.ts'
import { Endpoint } from './endpoint.ts'
import { LOOPBACK_HOSTS } from './guard.ts'
import { HttpProblem } from './problems.ts'
import { wrongOption } from './requests.ts'
import { pauseIn } from './statuses.ts'
import { documentOf } from './task-views.ts'

const MAX_OWED = 100_000
/** To one origin, so that a receiver that hangs holds up no other. */
const POSTS_AT_ONCE = 16
const POST_TIMEOUT_MS = 30_000
const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [500, 600_000]
/** As long as a result is kept. */
const GIVE_UP_AFTER_MS = 24 * 3_600_000

export const callbackOption = z
  .url({ protocol: /^https?$/, error: 'expected an http or https URL' })
  .max(2048)
  .optional()
  .describe('Gets a signed post when the task ends.')

const keyOf = ({ task, url }: Callback) => `${task} ${url}`
const originOf = ({ url }: Callback) => new URL(url).origin

class Rejected extends Error {
  readonly retryAfterMs: number

  constructor({ statusCode, headers }: IncomingMessage) {
    super(`it answered ${statusCode}`)
    this.retryAfterMs = pauseIn(headers['retry-after']) ?? 0
  }
}

export class Callbacks {
  private readonly api: HttpApi
  private readonly folder: CallbackFolder | undefined
  /** Those whose task has yet to end, so that a repeated key does not ask for a second post. */
  private readonly awaiting = new Map<string, Promise<void>>()
  private readonly turns = new Turns(POSTS_AT_ONCE)
  /** Each ends a wait, a pause or a post. One listener on a shared signal for each would take quadratic time. */
  private readonly stoppers = new Set<() => void>()
  private readonly writes = new Set<Promise<unknown>>()
  private readonly failing = new Set<string>()
  private owed = 0

  constructor(api: HttpApi) {
    this.api = api
    this.folder = api.node.dir === undefined ? undefined : new CallbackFolder(api.node.dir)
  }

  async load(): Promise<void> {
    for (const callback of (await this.folder?.load(this.api.warn)) ?? []) void this.follow(callback, Promise.resolve())
  }

  /** Makes a task, unless its callback would be refused. Resolves once both are on the disk. */
  async attach(url: string | undefined, make: () => Promise<Task>, { isReplay = false } = {}): Promise<Task> {
    if (url === undefined) return make()
    const { folder } = this
    if (!folder) throw wrongOption('A callback needs a node with a data folder.')
    const { signingFault } = this.api
    if (signingFault) throw wrongOption(`A callback needs a secret, such as \`http.webhookSecret\`. ${signingFault}`)
    this.checkOrigin(url)
    if (this.owed >= MAX_OWED) throw new HttpProblem(429, 'BUSY', `This node is at its limit of ${MAX_OWED} callbacks.`)
    const task = await make()
    const callback = { id: randomUUID(), task: task.id, url, isReplay }
    try {
      await (this.awaiting.get(keyOf(callback)) ?? this.follow(callback, this.write(folder.save(callback))))
    } catch (error) {
      const detail = `The task ${task.id} was sent, but its callback could not be stored: ${messageOf(error)}.`
      throw Object.assign(new HttpProblem(502, 'STORE_FAILED', detail), { outcome: 'unknown' })
    }
    return task
  }

  async close(): Promise<void> {
    for (const stop of this.stoppers) stop()
    await Promise.allSettled(this.writes)
  }

  private checkOrigin(url: string): void {
    const { hostname, origin } = new URL(url)
    const isListed = this.api.settings.callbackOrigins.some((listed) => new URL(listed).origin === origin)
    if (isListed || LOOPBACK_HOSTS.includes(hostname)) return
    throw wrongOption(`Callbacks may not go to ${origin}. Add it to the setting \`http.callbackOrigins\`.`)
  }

  private follow(callback: Callback, stored: Promise<void>): Promise<void> {
    this.owed++
    if (callback.endedAt === undefined) this.awaiting.set(keyOf(callback), stored)
    void stored
      .then(
        () => this.pursue(callback),
        () => this.awaiting.delete(keyOf(callback))
      )
      .catch((error: unknown) =>
        this.api.warn(`The callback for the task ${callback.task} failed: ${messageOf(error)}`)
      )
      .finally(() => this.owed--)
    return stored
  }

  private async pursue(callback: Callback): Promise<void> {
    const { closing, node, warn } = this.api
    const task = node.task(callback.task)
    for (let failures = 0; ; failures++) {
      try {
        await this.stoppable((signal) => endingOf(task, signal).then(() => undefined))
        if (closing.aborted) return
        if (callback.endedAt === undefined) this.awaiting.delete(keyOf(callback))
        callback.endedAt ??= Date.now()
        await this.turns.run(originOf(callback), () => this.post(callback, task))
        this.failing.delete(originOf(callback))
        break
      } catch (error) {
        if (closing.aborted || hasCode(error, 'CLOSED')) return
        const isLost = hasCode(error, 'NO_SUCH_TASK')
        if (isLost || Date.now() - (callback.endedAt ?? Infinity) > GIVE_UP_AFTER_MS) {
          this.awaiting.delete(keyOf(callback))
          warn(`Gave up on the callback for the task ${task.id} to ${originOf(callback)}: ${messageOf(error)}`)
          break
        }
        await this.afterFailure(callback, failures, error)
      }
    }
    await this.write(this.folder!.remove(callback))
  }

  private async afterFailure(callback: Callback, earlierFailures: number, error: unknown): Promise<void> {
    const origin = originOf(callback)
    if (!this.failing.has(origin))
      this.api.warn(`Callbacks to ${origin} fail, and will be tried again: ${messageOf(error)}`)
    if (this.failing.size < MAX_OWED) this.failing.add(origin)
    // Keeps `endedAt`. Without it a restart only begins the day afresh.
    if (earlierFailures === 0) await this.write(this.folder!.save(callback)).catch(() => {})
    const backoffMs = FIRST_PAUSE_MS * 2 ** earlierFailures * (1 + Math.random())
    const askedMs = error instanceof Rejected ? error.retryAfterMs : 0
    const pauseMs = Math.min(Math.max(backoffMs, askedMs), LONGEST_PAUSE_MS)
    await this.stoppable((signal) => sleep(pauseMs, undefined, { signal })).catch(() => {})
  }

  private post(callback: Callback, task: Task): Promise<void> {
    return this.stoppable(async (signal) => {
      this.checkOrigin(callback.url)
      const data = await documentOf(task, signal)
      if (!hasEnded(data)) throw new Error('the task has been sent again')
      // The same for every post of one ending, even to a sender that has repeated its key.
      const ending = [task.id, data.sentAt, data.state, callback.isReplay && callback.id].join()
      const id = `msg_${createHash('sha256').update(ending).digest('hex').slice(0, 32)}`
      const timestamp = new Date(callback.endedAt!).toISOString()
      const body = formatJson({ type: `task.${data.state}`, timestamp, data }, 0)
      const response = await new Endpoint(callback.url, {}, this.api.secrets).deliver({ id, body, signal })
      await finished(response).catch(() => {})
      // 410 is how a receiver says that it wants no more.
      if (response.statusCode! >= 300 && response.statusCode !== 410) throw new Rejected(response)
    }, POST_TIMEOUT_MS)
  }

  private async stoppable(work: (signal: AbortSignal) => Promise<void>, timeoutMs?: number): Promise<void> {
    this.api.closing.throwIfAborted()
    const stopped = new AbortController()
    const stop = () => stopped.abort()
    const timer = timeoutMs && setTimeout(stop, timeoutMs)
    this.stoppers.add(stop)
    try {
      await work(stopped.signal)
    } finally {
      clearTimeout(timer)
      this.stoppers.delete(stop)
    }
  }

  private write(writing: Promise<void>): Promise<void> {
    this.writes.add(writing)
    return writing.finally(() => this.writes.delete(writing))
  }
}
