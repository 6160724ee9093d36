/** Posts signed as Standard Webhooks (https://www.standardwebhooks.com). This file loads no server code. */
import { createHmac } from 'node:crypto'
import http, { type IncomingHttpHeaders } from 'node:http'
import https from 'node:https'
import type { Readable } from 'node:stream'
import { messageOf } from '../failure.ts'

/** Under the 2 s after which the most hasty servers close an idle connection, so that a post seldom meets that close. */
const IDLE_MS = 1000

export interface Webhook {
  /** The same on every attempt, and with no full stop in it. */
  id: string
  /** JSON. */
  body: string
  headers?: Record<string, string>
  /** Aborts the post, and the reading of its response. */
  signal?: AbortSignal
}

export interface WebhookResponse {
  status: number
  headers: IncomingHttpHeaders
  /** Read it to its end, or destroy it. */
  body: Readable
}

export class PostFailed extends Error {
  /** False only if no connection was made, so that the receiver certainly saw nothing. */
  readonly mayHaveArrived: boolean

  constructor(cause: unknown, mayHaveArrived: boolean) {
    // A name with several addresses fails with one error for each, and no message of its own.
    super(messageOf(cause instanceof AggregateError ? cause.errors[0] : cause), { cause })
    this.mayHaveArrived = mayHaveArrived
  }
}

/** One signature for each secret, so that receivers can change over one at a time. */
export function signWebhook(secrets: readonly string[], id: string, body: string | Buffer): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000))
  const signatures = secrets.map((secret) => {
    const key = Buffer.from(secret.slice('whsec_'.length), 'base64')
    return `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.`).update(body).digest('base64')}`
  })
  return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': signatures.join(' ') }
}

export class WebhookPoster {
  private readonly secrets: () => readonly string[]
  private readonly plain = new http.Agent({ keepAlive: true, timeout: IDLE_MS })
  private readonly secure = new https.Agent({ keepAlive: true, timeout: IDLE_MS })

  constructor(secrets: () => readonly string[]) {
    this.secrets = secrets
  }

  /** One attempt, with no time limit and no redirects. Resolves with any response, or rejects with `PostFailed`. */
  post(url: URL, { id, body, headers, signal }: Webhook): Promise<WebhookResponse> {
    return new Promise((resolve, reject) => {
      const secrets = this.secrets()
      if (secrets.length === 0) throw new PostFailed('There is no webhook secret to sign with', false)
      const isSecure = url.protocol === 'https:'
      const request = (isSecure ? https : http).request(url, {
        method: 'POST',
        agent: isSecure ? this.secure : this.plain,
        headers: { 'content-type': 'application/json', ...headers, ...signWebhook(secrets, id, body) },
        signal
      })
      let isConnected = false
      request.on('socket', (socket) => {
        if (request.reusedSocket) isConnected = true
        else socket.once(isSecure ? 'secureConnect' : 'connect', () => (isConnected = true))
      })
      request.on('response', (body) => resolve({ status: body.statusCode!, headers: body.headers, body }))
      request.on('error', (error) => reject(new PostFailed(error, isConnected)))
      request.end(body)
    })
  }

  /** Ends the posts under way too. */
  close(): void {
    this.plain.destroy()
    this.secure.destroy()
  }
}
