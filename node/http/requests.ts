/** Reading a request: its path, query and body, and whether its client is still there. */
import type { FastifyReply } from 'fastify'
import { z } from 'zod'
import { parseJson } from '../json.ts'
import type { Request } from './api.ts'
import { HttpProblem } from './problems.ts'

/** Such as `invoice.verify`, or a partner's `acme/invoice.verify`. */
export const capabilityOf = (request: Request): string => request.params['*'] ?? ''

export function checked<Schema extends z.ZodType>(schema: Schema, value: unknown, what = 'The body'): z.output<Schema> {
  const parsed = schema.safeParse(value)
  if (parsed.success) return parsed.data
  const faults = parsed.error.issues
    .slice(0, 5)
    .map(({ path, message }) => (path.length === 0 ? message : `${z.core.toDotPath(path)}: ${message}`))
  throw new HttpProblem(400, 'INVALID_OPTION', `${what} is wrong. ${faults.join('; ')}.`)
}

/** A query holds only text, so a value is taken as JSON where the schema refuses it as text. */
export function readQuery<Schema extends z.ZodObject>(schema: Schema, { query }: Request): z.output<Schema> {
  const entries = Object.entries(query).map(([name, text]) => {
    const field = Object.hasOwn(schema.shape, name) ? schema.shape[name] : undefined
    if (!field || typeof text !== 'string' || field.safeParse(text).success) return [name, text]
    try {
      return [name, parseJson(text)]
    } catch {
      return [name, text]
    }
  })
  return checked(schema, Object.fromEntries(entries), 'The query')
}

/** Aborts if the client goes away before the response has ended. */
export function clientGone({ raw }: FastifyReply): AbortSignal {
  const gone = new AbortController()
  const onClose = () => raw.writableEnded || gone.abort(new Error('its HTTP client went away'))
  if (raw.destroyed) onClose()
  else raw.on('close', onClose)
  return gone.signal
}
