/** Signed posts to any URL. This file loads no server code. */
import type { ClientRequest, IncomingHttpHeaders } from 'node:http'
import type { Readable } from 'node:stream'
import { Endpoint, type Secrets } from './endpoint.ts'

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

export class WebhookPoster {
  private readonly secrets: Secrets
  private readonly open = new Set<ClientRequest>()

  constructor(secrets: Secrets) {
    this.secrets = secrets
  }

  /** One attempt, with no redirects and no time limit once it is connected. Resolves with any response. */
  post(url: URL, { headers, ...webhook }: Webhook): Promise<WebhookResponse> {
    return new Promise((resolve, reject) => {
      const request = new Endpoint(url, headers, this.secrets).post({
        ...webhook,
        onResponse: (body) => resolve({ status: body.statusCode!, headers: body.headers, body }),
        // A name with several addresses fails with one error for each, and no message of its own.
        onError: (error) => reject(error instanceof AggregateError ? error.errors[0] : error)
      })
      this.open.add(request.once('close', () => this.open.delete(request)))
    })
  }

  /** Ends the posts under way. */
  close(): void {
    for (const request of this.open) request.destroy()
  }
}
