/** The JSON-RPC binding of A2A, over the node's tasks. */
import { A2A_ERROR_CODE, toJsonRpcError, VersionNotSupportedError } from '@a2a-js/sdk/errors'
import { JsonRpcTransportHandler, ServerCallContext } from '@a2a-js/sdk/server'
import type { FastifyReply } from 'fastify'
import { z } from 'zod'
import type { Request } from '../http/api.ts'
import { sendJson } from '../http/body.ts'
import { clientGone, headerOf } from '../http/requests.ts'
import { EventStream } from '../http/sse.ts'
import { formatJson } from '../json.ts'
import type { Descriptions } from './card.ts'
import { asA2aError, Handler, read } from './handler.ts'
import { Intake } from './intake.ts'
import type { Tracker } from './tracker.ts'
import { A2A_VERSION, base64Schema } from './wire.ts'

const envelopeSchema = z.looseObject({
  jsonrpc: z.literal('2.0'),
  method: z.string().min(1),
  id: z.union([z.string(), z.int()]).nullish()
})

const NO_ENVELOPE = {
  code: A2A_ERROR_CODE.INVALID_REQUEST,
  message: 'Expected one JSON-RPC 2.0 request, with `jsonrpc`, `id`, `method` and `params`.'
}

/** A request that names no version is of 0.3, and a patch number does not count. */
function versionFault(request: Request): Error | undefined {
  const version = headerOf(request, 'a2a-version') || String(request.query['A2A-Version'] ?? '0.3')
  if (version.split('.', 2).join('.') === A2A_VERSION) return undefined
  const fault = `This agent speaks A2A ${A2A_VERSION}, and not ${version.slice(0, 20)}.`
  return new VersionNotSupportedError(`${fault} Send the header \`A2A-Version: ${A2A_VERSION}\`.`)
}

/** The SDK's reader makes text or bytes of anything, so these are checked before it. */
const text = z.string().nullish()
const rawPart = z.object({ text, url: text, raw: base64Schema.nullish() })
const rawParamsSchema = z.object({ message: z.object({ messageId: text, parts: z.array(rawPart) }).nullish() })

export class A2aServer {
  private readonly tracker: Tracker
  private readonly descriptions: Descriptions

  constructor(tracker: Tracker, descriptions: Descriptions) {
    this.tracker = tracker
    this.descriptions = descriptions
  }

  async serve(capability: string, card: () => Promise<object>, request: Request, reply: FastifyReply): Promise<void> {
    const { tracker } = this
    const envelope = envelopeSchema.safeParse(request.body).data
    const failure = (error: object) => ({ jsonrpc: '2.0', id: envelope?.id ?? null, error })
    if (!envelope) return sendJson(reply, failure(NO_ENVELOPE))
    const fault = versionFault(request)
    if (fault) return sendJson(reply, failure(toJsonRpcError(fault)))
    try {
      read(rawParamsSchema, envelope.params ?? {})
    } catch (error) {
      return sendJson(reply, failure(toJsonRpcError(error)))
    }

    const intake = new Intake(tracker, this.descriptions, capability)
    const handler = new Handler({ capability, tracker, intake, card, signal: clientGone(reply) })
    const answer = await new JsonRpcTransportHandler(handler).handle(
      { params: {}, ...envelope },
      new ServerCallContext()
    )
    if (!(Symbol.asyncIterator in answer)) return sendJson(reply, answer)

    let stream: EventStream | undefined
    // It opens at the first event, so that a refusal is a plain response.
    const write = (event: unknown) =>
      (stream ??= new EventStream(reply, {}, { canResume: false })).write(`data: ${formatJson(event, 0)}\n\n`)
    try {
      for await (const event of answer) await write(event)
    } catch (error) {
      const event = failure(toJsonRpcError(asA2aError(error)))
      if (stream) void write(event)
      else sendJson(reply, event)
    }
    stream?.end()
  }

  close(): Promise<void> {
    return this.tracker.close()
  }
}
