/** A URL that gets signed posts. Nothing is ever sent twice, and no redirect is followed. */
import http, { type ClientRequest, type IncomingMessage, type RequestOptions } from 'node:http'
import https from 'node:https'
import net, { type Socket } from 'node:net'
import tls from 'node:tls'
import { urlToHttpOptions } from 'node:url'
import { codeOf } from '../failure.ts'
import { signWebhook } from './signature.ts'

/** Gives the secrets that sign a post now. */
export type Secrets = () => readonly string[]

export interface Post {
  id: string
  body: string
  signal?: AbortSignal | undefined
  /** Called just before the first byte can leave. Until then the receiver certainly has nothing. */
  onConnected?: () => void
  onResponse: (response: IncomingMessage) => void
  onError: (error: NodeJS.ErrnoException) => void
}

/**
 * A server that closes an idle connection just as a request is sent looks the same as one that took the request and
 * died, so the job would end as `unknown`. This side therefore closes first: common servers wait 2 s or more.
 */
const IDLE_MS = 500
/** For a server that turns out to be quicker than that, connections are used once, for a time that doubles. */
const SINGLE_USE = { firstMs: 5000, mostMs: 3_600_000 }
const CONNECT_MS = 6000
const NO_SECRET = 'no webhook secret to sign with'

const POOLING = { keepAlive: true, timeout: IDLE_MS, maxFreeSockets: 1024 }
const plainAgent = new http.Agent(POOLING)
const secureAgent = new https.Agent(POOLING)

export class Endpoint {
  private readonly target: RequestOptions
  private readonly client: typeof http | typeof https
  private readonly connectEvent: 'connect' | 'secureConnect'
  private readonly agent: http.Agent
  private readonly headers: Record<string, string>
  private readonly secrets: Secrets | undefined
  private singleUseMs = SINGLE_USE.firstMs
  private singleUseUntil = 0

  /** Without `secrets` it is only for `send`. */
  constructor(url: string | URL, headers: Record<string, string> | undefined, secrets?: Secrets) {
    const { protocol, hostname, port, path, auth } = urlToHttpOptions(new URL(url))
    this.target = { protocol, hostname, port, path, auth }
    this.client = protocol === 'https:' ? https : http
    this.connectEvent = protocol === 'https:' ? 'secureConnect' : 'connect'
    this.agent = protocol === 'https:' ? secureAgent : plainAgent
    this.headers = { 'content-type': 'application/json', ...headers }
    this.secrets = secrets
  }

  post(post: Post): ClientRequest {
    const secrets = this.secrets?.() ?? []
    const request = this.send({ method: 'POST', headers: signWebhook(secrets, post.id, post.body) }, post)
    return secrets.length === 0 ? request.destroy(new Error(NO_SECRET)) : request
  }

  /** As `post`, for when only the response's status and headers matter. */
  deliver(post: Pick<Post, 'id' | 'body' | 'signal'>): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      // A name with several addresses fails with one error for each, and no message of its own.
      const onError = (error: Error) => reject(error instanceof AggregateError ? error.errors[0] : error)
      this.post({ ...post, onResponse: (response) => resolve(response.resume()), onError })
    })
  }

  /** Any request to the URL's origin, unsigned. */
  send(
    given: { method: string; path?: string; headers: object },
    { body, signal, onConnected, onResponse, onError }: Omit<Post, 'id'>
  ): ClientRequest {
    const agent = performance.now() < this.singleUseUntil ? false : this.agent
    // Written out, since spreading these objects is slow enough to show in a profile.
    const { protocol, hostname, port, auth } = this.target
    const { method, path = this.target.path } = given
    const headers = Object.assign({}, this.headers, given.headers)
    const options = { protocol, hostname, port, path, auth, method, signal, agent, headers }
    const request = this.client.request(options, onResponse)
    request.on('error', onError)
    // Nothing is written until the connection stands.
    const send = () => {
      if (request.destroyed) return
      onConnected?.()
      request.end(body)
    }
    request.once('socket', (socket) => {
      if (request.reusedSocket) return send()
      const timer = setTimeout(() => request.destroy(new Error(`no connection in ${CONNECT_MS} ms`)), CONNECT_MS)
      socket.once('close', () => clearTimeout(timer))
      socket.once(this.connectEvent, () => {
        clearTimeout(timer)
        this.watch(socket)
        send()
      })
    })
    return request
  }

  /** Resolves with the status of a GET, or else with the error's code, which is `ABORT_ERR` if time ran out. */
  status(timeoutMs: number): Promise<number | string> {
    return new Promise((resolve) => {
      const options = { ...this.target, headers: this.headers, agent: false, signal: AbortSignal.timeout(timeoutMs) }
      this.client
        .get(options, (response) => resolve(response.resume().statusCode!))
        .on('error', (error) => resolve(codeOf(error)))
    })
  }

  /** Resolves with the reason if nothing accepts a connection there. */
  probe(): Promise<string | undefined> {
    const port = Number(this.target.port ?? (this.client === https ? 443 : 80))
    return new Promise((resolve) => {
      const host = this.target.hostname!
      const options = { host, port, timeout: CONNECT_MS, servername: net.isIP(host) ? undefined : host }
      const socket: Socket = this.client === https ? tls.connect(options) : net.connect(options)
      const conclude = (fault?: string) => {
        socket.destroy()
        resolve(fault)
      }
      socket.once(this.connectEvent, () => conclude(this.secrets?.().length === 0 ? NO_SECRET : undefined))
      socket.once('timeout', () => conclude('ETIMEDOUT'))
      socket.once('error', (error) => {
        // The server had stopped, which says nothing of how it keeps connections.
        this.singleUseMs = SINGLE_USE.firstMs
        this.singleUseUntil = 0
        conclude(codeOf(error))
      })
    })
  }

  private watch(socket: Socket): void {
    // Only the kernel's probes can tell a host that has vanished from an agent that is slow.
    socket.setKeepAlive(true, 5000)
    socket.prependOnceListener('end', () => {
      const isIdle = Object.values(this.agent.freeSockets).some((idle) => idle?.includes(socket))
      if (isIdle) this.distrustIdleConnections()
    })
  }

  /** The server has closed a connection that it had offered to keep. */
  distrustIdleConnections(): void {
    const now = performance.now()
    if (now < this.singleUseUntil) return
    this.singleUseUntil = now + this.singleUseMs
    this.singleUseMs = Math.min(2 * this.singleUseMs, SINGLE_USE.mostMs)
  }
}
