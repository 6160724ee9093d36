/** Standard Webhooks (https://www.standardwebhooks.com). */
import { createHmac } from 'node:crypto'

/** One signature for each secret, so that receivers can change over one at a time. */
export function signWebhook(secrets: readonly string[], id: string, body: string | Buffer): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000))
  const signatures = secrets.map((secret) => {
    const key = Buffer.from(secret.slice('whsec_'.length), 'base64')
    return `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.`).update(body).digest('base64')}`
  })
  return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': signatures.join(' ') }
}
