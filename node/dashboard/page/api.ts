/** Requests to the dashboard's own server. */
import { parse, stringify } from 'lossless-json'

const TOKEN_KEY = 'reach-dashboard-token'

/** Unlike a cookie, this is sent to no other port of the host, and never by the browser on its own. */
export const token = {
  get: () => localStorage.getItem(TOKEN_KEY),
  set: (value: string) => localStorage.setItem(TOKEN_KEY, value),
  clear: () => localStorage.removeItem(TOKEN_KEY)
}

export class Problem extends Error {
  readonly status: number
  readonly code: string
  readonly outcome: string | undefined

  constructor(status: number, { detail, code, outcome }: { detail: string; code: string; outcome?: string }) {
    super(detail)
    this.status = status
    this.code = code
    this.outcome = outcome
  }
}

/** Spells out the marks that reorder text, with which a peer could make one input read as another. */
export const unmasked = (text: string) =>
  text.replaceAll(/\p{Bidi_Control}/gu, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`)

export const readJson = <Value>(text: string) =>
  JSON.parse(text, (_key, value: unknown) => (typeof value === 'string' ? unmasked(value) : value)) as Value

/** Keeps every digit of a large number. */
export const indented = (json: string) => stringify(parse(json), undefined, 2) ?? ''

export type Query = Record<string, string | number | undefined>

interface Sending {
  query?: Query
  /** JSON text, which makes the request a POST. */
  body?: string
  signal?: AbortSignal | undefined
}

export async function send(path: string, { query = {}, body, signal }: Sending = {}): Promise<Response> {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]))
  const response = await fetch(given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path, {
    method: body === undefined ? 'GET' : 'POST',
    headers: { authorization: `Bearer ${token.get() ?? ''}` },
    body,
    signal
  }).catch((error: unknown) => {
    const detail = signal?.aborted ? 'Canceled.' : `The dashboard's server did not answer (${String(error)}).`
    throw new Problem(0, { code: 'DISCONNECTED', detail })
  })
  if (response.ok) return response
  if (response.headers.get('content-type')?.includes('problem+json'))
    throw new Problem(response.status, readJson(await response.text()))
  throw new Problem(response.status, { code: `HTTP ${response.status}`, detail: 'A proxy may be in the way.' })
}

export const request = async <Value>(path: string, sending?: Sending) =>
  readJson<Value>(await (await send(path, sending)).text())

/** Runs the built-in `reach.<action>` at the node `to`, or else at the dashboard's own. Gives JSON text. */
export async function operateAsText(action: string, input: object, to?: string, signal?: AbortSignal): Promise<string> {
  const query = { to, timeoutMs: 15_000 }
  return (await send(`v1/operator/${action}`, { query, body: JSON.stringify(input), signal })).text()
}

export const operate = async <Value>(...order: Parameters<typeof operateAsText>) =>
  readJson<Value>(await operateAsText(...order))
