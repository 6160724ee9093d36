/** Reading a request: its path, query and body, and whether its client is still there. */
import { setMaxListeners } from 'node:events'
import type { Socket } from 'node:net'
import type { FastifyReply } from 'fastify'
import type { z } from 'zod'
import { faultsOf } from '../common/shapes.ts'
import { jsonOrText } from '../json.ts'
import { likelyName } from '../common/likely.ts'
import type { Request } from './api.ts'
import { HttpProblem } from './problems.ts'

/** The capability or event that ends the path, such as `invoice.verify`, or a partner's `acme/invoice.verify`. */
export const nameOf = (request: Request): string => request.params['*'] ?? ''

export const wrongOption = (detail: string) => new HttpProblem(400, 'INVALID_OPTION', detail)

/** A repeated header comes joined by commas. */
export const headerOf = (request: Request, name: string) => request.headers[name] as string | undefined

export function checked<Schema extends z.ZodType>(schema: Schema, value: unknown, what = 'The body'): z.output<Schema> {
  const parsed = schema.safeParse(value)
  if (parsed.success) return parsed.data
  throw wrongOption(`${what} is wrong. ${faultsOf(parsed.error)}.`)
}

/** A query holds only text. Of the things that the text could mean, this gives the first that the option takes. */
function meaningOf(given: string | string[] | Record<string, unknown>, option: z.ZodType): unknown {
  let meanings: unknown[] = [given]
  if (typeof given === 'string')
    meanings = /^[[{]/.test(given) ? [jsonOrText(given), given] : [given, jsonOrText(given), [given]]
  else if (!Array.isArray(given))
    meanings.push(Object.fromEntries(Object.entries(given).map(([name, text]) => [name, jsonOrText(text)])))
  return meanings.find((meaning) => option.safeParse(meaning).success) ?? jsonOrText(given)
}

function unknownParameter(name: string, known: string[]): HttpProblem {
  const likely = likelyName(name, known)
  const advice = likely ? `Did you mean "${likely}"?` : `It takes ${known.join(', ') || 'none'}.`
  return wrongOption(`This route has no query parameter ${JSON.stringify(name)}. ${advice}`)
}

/** The query with each value in its own type, and `a.b=c` as an object. The values are yet to be checked. */
export function decodeQuery({ shape }: z.ZodObject, { query }: Request): Record<string, any> {
  const given = new Map<string, any>()
  for (const [path, text] of Object.entries(query)) {
    const [name = '', ...inner] = path.split('.')
    if (!Object.hasOwn(shape, name)) throw unknownParameter(name.slice(0, 64), Object.keys(shape))
    if (given.has(name) && name in query) throw wrongOption(`The query gives "${name}" both whole and in parts.`)
    given.set(name, inner.length === 0 ? text : { ...given.get(name), [inner.join('.')]: text })
  }
  return Object.fromEntries(Array.from(given, ([name, value]) => [name, meaningOf(value, shape[name])]))
}

export function readQuery<Schema extends z.ZodObject>(schema: Schema, request: Request): z.output<Schema> {
  return checked(schema, decodeQuery(schema, request), 'The query')
}

const signals = new WeakMap<Socket, AbortSignal>()

/**
 * Aborts when the request's connection closes, which may be long after the response: remove your listener by then.
 * One signal serves all of a connection's requests, as making one costs a tenth of a call.
 */
export function connectionClosed({ raw: { socket } }: Request): AbortSignal {
  let signal = signals.get(socket)
  if (!signal) {
    const closed = new AbortController()
    const abort = () => closed.abort(new Error('its HTTP client went away.'))
    signals.set(socket, (signal = closed.signal))
    setMaxListeners(0, signal)
    if (socket.destroyed) abort()
    else socket.once('close', abort)
  }
  return signal
}

/** Aborts if the client goes away before the response has ended. */
export function clientGone({ raw }: FastifyReply): AbortSignal {
  const gone = new AbortController()
  const onClose = () => raw.writableEnded || gone.abort(new Error('its HTTP client went away.'))
  if (raw.destroyed) onClose()
  else raw.on('close', onClose)
  return gone.signal
}
