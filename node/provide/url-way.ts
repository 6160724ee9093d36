/** Posts each job to the agent's URL. */
import type { IncomingMessage } from 'node:http'
import { ReachError, type CapabilityOptions } from 'agent-reach'
import { asText } from '../common/read-text.ts'
import { excerptOf } from '../common/words.ts'
import { codeOf } from '../failure.ts'
import { meaningOf } from '../http/statuses.ts'
import { formatJson } from '../json.ts'
import type { Way } from './adapter.ts'
import type { WaySettings } from './config.ts'
import { Endpoint, type Secrets } from '../http/endpoint.ts'
import type { Job } from './job.ts'
import { errorIn, type Reply } from './messages.ts'
import { asJson, gather, readReports, succeedWith } from './read.ts'

/** Within the library's own limit on a health check. */
const HEALTH_MS = 3000

function failureIn(job: Job, response: IncomingMessage, text: string): ReachError {
  const status = response.statusCode
  const [code, options] = meaningOf(response)
  // A framework's error page may hold a stack, which stays at home.
  const ending = /^\s*[^\s<]/.test(text) ? `: ${excerptOf(text.trim().split('\n', 1)[0]!)}` : '.'
  const message = `The agent behind "${job.capability}" answered with status ${status}${ending}`
  return errorIn(text) ?? new ReachError(code, message, { ...options, details: { status } })
}

/** Without a length, only the close ends a body, and the agent's death is a close too. */
function mayBeCutOff({ statusCode, headers }: IncomingMessage, body: Buffer): boolean {
  return body.length === 0 && statusCode !== 204 && !headers['content-length'] && !headers['transfer-encoding']
}

export class UrlWay implements Way {
  readonly defaults: CapabilityOptions
  isHealthy: boolean
  private readonly settings: WaySettings
  private readonly endpoint: Endpoint
  private answers = 0
  private running = 0
  /** Since the last health check that counted. A job that was given up may mean an agent that hangs. */
  private hasGivenUp = false

  constructor(settings: WaySettings & { url: string }, secrets: Secrets) {
    const { url, headers, health } = settings
    this.settings = settings
    this.isHealthy = health === undefined
    this.endpoint = new Endpoint(url, headers, secrets)
    const healthEndpoint = health === undefined ? undefined : new Endpoint(health, headers, secrets)
    this.defaults = healthEndpoint ? { health: () => this.checkHealth(healthEndpoint) } : {}
  }

  async probe(): Promise<string | undefined> {
    const fault = await this.endpoint.probe()
    return fault && `cannot be reached (${fault})`
  }

  start(job: Job): void {
    let isConnected = false
    let response: IncomingMessage | undefined
    const isBare = this.settings.body === 'input'
    const request = this.endpoint.post({
      id: job.id,
      body: formatJson(isBare ? job.input : job.message(), 0),
      onConnected() {
        isConnected = true
        job.reached()
      },
      onResponse: (given) => this.read(job, (response = given)),
      onError: (error) => {
        if (request.reusedSocket && !response && !job.isEnded && !job.cancel) this.endpoint.distrustIdleConnections()
        job.lose(`${isConnected ? 'dropped the connection' : 'cannot be reached'} (${codeOf(error)})`)
      }
    })
    this.running++
    job.onCancel = () => {
      this.hasGivenUp = true
      request.destroy()
    }
    job.onEnd = () => {
      this.running--
      if (!isConnected) request.destroy()
      // The end of a stream follows its last message, and only then can the connection serve again.
      else if (!response?.complete) setTimeout(() => response?.complete || request.destroy(), 1000).unref()
    }
  }

  private read(job: Job, response: IncomingMessage): void {
    const isSuccess = response.statusCode! >= 200 && response.statusCode! < 300
    const type = response.headers['content-type']?.toLowerCase() ?? ''
    const lose = () => job.lose('broke off its response')
    if (isSuccess && /^application\/(x-ndjson|jsonl)\b/.test(type))
      return void readReports(job, response, (answer) => this.postAnswer(job, answer)).then(lose)
    const gathered = gather(job, response)
    response.on('error', lose)
    response.on('end', () => {
      const body = gathered()
      if (!isSuccess) return job.fail(failureIn(job, response, body.toString()))
      if (mayBeCutOff(response, body)) return job.lose('closed the connection after its headers, which gave no length')
      const isBytes = type.startsWith('application/octet-stream')
      succeedWith(job, body, isBytes ? (bytes) => bytes : type.startsWith('text/plain') ? asText : asJson)
    })
  }

  private postAnswer(job: Job, answer: Reply): void {
    const refuse = (why: string) => job.garbled(`a question, and did not take its answer (${why})`, 'NO_ANSWER')
    this.endpoint.deliver({ id: `${job.id}-answer-${++this.answers}`, body: formatJson(answer, 0) }).then(
      ({ statusCode: status }) => status! < 300 || refuse(`status ${status}`),
      (error: unknown) => refuse(codeOf(error))
    )
  }

  private async checkHealth(health: Endpoint): Promise<void> {
    const status = await health.status(HEALTH_MS)
    // An agent with one thread cannot answer while it works, and slow is not dead.
    if (status === 'ABORT_ERR' && this.running > 0 && this.isHealthy && !this.hasGivenUp) return
    this.hasGivenUp = false
    this.isHealthy = typeof status === 'number' && status < 300
    if (this.isHealthy) return
    throw new Error(typeof status === 'number' ? `status ${status}` : status === 'ABORT_ERR' ? 'no answer' : status)
  }
}
