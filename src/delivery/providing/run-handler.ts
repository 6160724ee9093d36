/** Runs a handler, and turns whatever it does into an answer. */
import { ReachError } from '../../protocol/errors.ts'
import { failure, fromThrown, type Answer, type Failure } from '../../protocol/failure.ts'
import { encodeValue, UncarriableValue } from '../../protocol/values.ts'
import type { Definition } from './definition.ts'
import { HandlerContext, type HandlerHost } from './handler-context.ts'
import type { Job } from './job.ts'
import type { Verdict } from './schemas.ts'

const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as PromiseLike<unknown> | undefined)?.then === 'function'

/** Calls `done` exactly once, and before returning if nothing had to be awaited. */
export function runHandler(job: Job, host: HandlerHost, done: (job: Job, answer: Answer) => void): void {
  const { handler, output } = job.definition as Definition
  const { input } = job
  const { agent } = host.node.self.principal
  job.input = undefined
  const fail = (thrown: unknown) => {
    if (thrown instanceof Error && !(thrown instanceof ReachError) && !job.abortReason)
      host.node.events.emit?.({ type: 'job.threw', ...job.about(), stack: framesOf(thrown) })
    done(job, thrownBy(job, agent, thrown))
  }
  const finish = (result: unknown) => {
    if (!output) return done(job, encodeResult(job, result))
    // In a promise, since a schema may be asynchronous or may throw.
    new Promise<Verdict>((resolve) => resolve(output.check(result))).then(
      (verdict) =>
        done(job, verdict.faults === undefined ? encodeResult(job, verdict.value) : badOutput(job, verdict.faults)),
      fail
    )
  }
  let result: unknown
  try {
    result = handler(input, new HandlerContext(job, host))
    if (isThenable(result)) return void Promise.resolve(result).then(finish, fail)
  } catch (thrown) {
    return fail(thrown)
  }
  finish(result)
}

/** A stack begins with the message, which may quote the input. */
function framesOf(error: Error): string[] {
  try {
    const { stack = '', message } = error
    const end = stack.indexOf(`${message}\n`)
    return (end < 0 ? null : stack.slice(end + message.length).match(/(?<=^ {4})at .*/gm)) ?? []
  } catch {
    // Plain JavaScript can put anything in those fields, and the job must still end.
    return []
  }
}

function encodeResult(job: Job, result: unknown): Answer {
  try {
    return encodeValue(result)
  } catch (error) {
    if (!(error instanceof UncarriableValue))
      return fromThrown(error, `Reading the result of "${job.request.capability}" failed`)
    return badOutput(job, error.describe('output'), error.tooLarge ? 'TOO_LARGE' : 'INVALID_OUTPUT')
  }
}

function badOutput(job: Job, faults: string, code = 'INVALID_OUTPUT'): Failure {
  const message = `"${job.request.capability}" ran, but its result was refused: ${faults}.`
  return failure(code, 'failed', message, { thrown: true, final: code === 'TOO_LARGE' })
}

function thrownBy(job: Job, agent: string, thrown: unknown): Failure {
  const failed = fromThrown(thrown, `"${job.request.capability}" failed at "${agent}"`)
  // A handler that says it did nothing, as when it passes on a model's 429, has spent nothing either.
  return job.hasSpentRetries && failed.outcome !== 'not-run' ? { ...failed, final: true } : failed
}
