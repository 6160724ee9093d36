/** JSON in and out of the API. */
import type { FastifyReply } from 'fastify'
import { asText } from '../common/read-text.ts'
import { messageOf } from '../failure.ts'
import { formatJson, OverLimit, parseJson } from '../json.ts'
import { HttpProblem } from './problems.ts'

/** Room for the largest payload, 16 MiB, as base64. */
export const MAX_BODY_MIB = 24
const JSON_TYPE = 'application/json; charset=utf-8'

/** Any body is read as JSON, whatever its content type, as `curl -d` sends a form's. An empty one is no value. */
export function parseBody(bytes: Uint8Array): unknown {
  if (bytes.length === 0) return undefined
  try {
    return parseJson(asText(bytes))
  } catch (error) {
    if (error instanceof OverLimit)
      throw new HttpProblem(413, 'TOO_LARGE', `The body is over a limit: ${error.message}.`)
    throw new HttpProblem(400, 'INVALID_JSON', `The body is not JSON in UTF-8: ${messageOf(error)}.`)
  }
}

/** Fastify would send a string or bytes as they are. */
export function sendJson(reply: FastifyReply, value: unknown, type = JSON_TYPE): void {
  void reply.header('content-type', type).send(formatJson(value, 0))
}
