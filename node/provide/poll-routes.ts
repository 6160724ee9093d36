/** The routes of an agent that polls. */
import type { ServerResponse } from 'node:http'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { capabilityNameSchema } from 'agent-reach'
import { z } from 'zod'
import type { HttpApi, Request } from '../http/api.ts'
import { HttpProblem } from '../http/problems.ts'
import { checked, connectionClosed, readQuery } from '../http/requests.ts'
import { formatJson } from '../json.ts'
import { declaredOptionsSchema } from './config.ts'
import type { Job } from './job.ts'
import { jobMessageSchema, replySchema, reportSchema, type ToAgent } from './messages.ts'
import { Polls, TAKE_WITHIN_MS } from './polls.ts'
import type { Providers } from './providers.ts'

const NDJSON = 'application/x-ndjson'
/** Blank lines keep a proxy or a client's read timeout from closing a held connection. */
const BLANK_LINE_EVERY_MS = 10_000
const tag = 'providing'

const pollSchema = z.strictObject({
  capabilities: z
    .union(
      [z.array(capabilityNameSchema), z.record(capabilityNameSchema, z.unknown())],
      'expected a list of names, or options by name'
    )
    .refine((given) => Object.keys(given).length > 0, 'expected at least one')
    .describe('Their names, or the options of each by its name.'),
  waitMs: z.number().min(0).max(300_000).default(25_000)
})
const declarationsSchema = z.record(z.string(), declaredOptionsSchema.nullable())

const takeQuery = z.strictObject({
  hold: z.boolean().default(true).describe("With false the response ends at once, and the agent's death goes unseen.")
})

const over = (advice: string) => new HttpProblem(410, 'NO_SUCH_JOB', `That job is over, or was never given. ${advice}`)

/** The node sends a job's outcome at the end of this turn. Its caller waits for that, so writes to the agent go after. */
const outcomeSent = () => nextTurn().then(() => nextTurn())

/** The agent lives for as long as this response stays open, however slow it is. */
function hold(job: Job, response: ServerResponse): void {
  const tell = (message: ToAgent) => void response.write(`${formatJson(message, 0)}\n`)
  const lose = () => job.lose('went away')
  if (response.destroyed) return lose()
  response.on('close', lose).writeHead(200, { 'content-type': NDJSON, 'cache-control': 'no-store' })
  response.socket?.setKeepAlive(true, 5000)
  tell(job.message())
  job.onCancel = tell
  const blankLines = setInterval(() => response.write('\n'), BLANK_LINE_EVERY_MS)
  const finish = async () => {
    clearInterval(blankLines)
    await outcomeSent()
    response.end()
  }
  job.outcome.then(finish, finish)
}

export function pollRoutes({ route, closing }: HttpApi, providers: Providers): void {
  const polls = new Polls(providers)

  route({
    method: 'POST',
    path: '/v1/work',
    operationId: 'pollForWork',
    tag,
    summary: 'Provide capabilities, and wait for a job',
    description: `Take the job within ${TAKE_WITHIN_MS} ms, or it goes back to its caller.`,
    body: pollSchema,
    responses: {
      200: { description: 'A job to take.', schema: z.object({ job: z.string(), capability: z.string() }) },
      204: { description: 'None came. Poll again.' }
    },
    async handle(request, reply) {
      const { capabilities, waitMs } = checked(pollSchema, request.body)
      const declarations = Array.isArray(capabilities)
        ? Object.fromEntries(capabilities.map((name) => [name, null]))
        : checked(declarationsSchema, capabilities, '`capabilities`')
      const job = await polls.poll(declarations, waitMs, [connectionClosed(request), closing])
      return job ? { job: job.id, capability: job.capability } : void reply.code(204)
    }
  })

  route({
    method: 'POST',
    path: '/v1/jobs/{job}/take',
    operationId: 'takeJob',
    tag,
    summary: 'Take a job, and get its input',
    description: 'Keep the response open until the job has ended. If it closes first, the outcome is `unknown`.',
    query: takeQuery,
    responses: {
      200: {
        description: 'The job is yours.',
        schema: jobMessageSchema,
        media: { [NDJSON]: 'The job message, then blank lines and perhaps a `cancel` message.' }
      }
    },
    handle(request, reply) {
      const isHeld = readQuery(takeQuery, request).hold
      const job = polls.take(request.params.job!)
      if (!job) throw over('Poll for another.')
      return isHeld ? hold(job, reply.hijack().raw) : job.message()
    }
  })

  route({
    method: 'POST',
    path: '/v1/jobs/{job}',
    operationId: 'reportOnJob',
    tag,
    summary: 'Give progress, a question, the result or an error',
    description: 'Progress is answered once the caller has room for more, and a question once it has an answer.',
    body: reportSchema,
    responses: {
      200: { description: 'The reply to progress or a question.', schema: replySchema },
      204: { description: 'The job has ended.' }
    },
    async handle({ params, body }: Request, reply) {
      const job = polls.running(params.job!)
      if (!job) throw over('Stop working on it.')
      const replying = job.receive(checked(reportSchema, body))
      if (!replying) return outcomeSent().then(() => void reply.code(204))
      const said = await replying
      return job.cancel ?? said
    }
  })
}
