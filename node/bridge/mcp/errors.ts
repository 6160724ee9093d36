/** What the SDK's errors say about a request to a server. */
import { SdkHttpError } from '@modelcontextprotocol/client'
import { messageOf } from '../../failure.ts'

const NEVER_CONNECTED = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT']

/** `fetch` keeps the reason in the cause. */
export function reasonFor(error: unknown): string {
  const { cause } = Object(error) as { cause?: unknown }
  if (error instanceof SdkHttpError) {
    const { status, text } = error.data
    return `It answered with ${status}: ${(typeof text === 'string' && text.trim()) || error.message}`.slice(0, 600)
  }
  const own = messageOf(error).slice(0, 600).replace(/\.$/, '')
  const deeper = cause instanceof Error ? reasonFor(cause) : ''
  return own.includes(deeper) ? own : `${own} (${deeper})`
}

export function wasRefused(error: unknown): boolean {
  if (error instanceof SdkHttpError) return error.data.status >= 400 && error.data.status < 499
  return NEVER_CONNECTED.includes((error as { cause?: { code?: string } }).cause?.code ?? '')
}
