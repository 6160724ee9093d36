/** Structured logs, for a node that was given a logger. They hold what traces hold: no input, result or handler's words. */
import type { Logger } from '../api.ts'
import type { NodeContext } from '../protocol/context.ts'
import type { ReachError } from '../protocol/errors.ts'
import type { ReachEvent } from '../protocol/events.ts'
import { limits, SECOND } from '../protocol/limits.ts'
import { TokenBucket } from '../protocol/token-bucket.ts'
import { isCallersMistake } from './metrics/meters.ts'
import type { Span } from './traces/span.ts'

type Level = 'debug' | 'info' | 'warn' | 'error'
type Line = [level: Level, fields: object, message: string]

function lineForEvent(event: ReachEvent): Line | undefined {
  const { type } = event
  switch (event.type) {
    case 'problem':
      return ['error', { type, code: event.error.code }, event.error.message]
    case 'node.cut-off':
      return ['error', { type }, `This node is cut off. ${event.reason}`]
    case 'node.rejoined':
      return ['info', event, 'This node is in touch with its team again.']
    case 'peer.listed':
    case 'peer.unlisted':
      if (event.lost) return ['warn', event, `lost ${event.agent} ${event.peer}, which went with no goodbye`]
      return ['info', event, `${type === 'peer.listed' ? 'joined' : 'left'} ${event.agent} ${event.peer}`]
    case 'job.threw': {
      const { traceId, capability, stack } = event
      const place = stack[0] ?? 'an error with no stack'
      return ['warn', { type, traceId, capability, stack }, `The handler of ${capability} threw ${place}`]
    }
    case 'breaker.opened':
      return ['warn', event, `"${event.agent}" keeps failing at ${event.capability}, and is passed over.`]
    case 'breaker.closed':
      return ['info', event, `"${event.agent}" has recovered at ${event.capability}.`]
    case 'task.ended':
      if (event.state !== 'dead') return undefined
      return ['error', event, `The task ${event.task} for ${event.capability} is a dead letter.`]
    case 'event.dropped':
      return ['warn', { ...event, message: undefined }, `Dropped ${event.count} of ${event.event}: ${event.reason}.`]
    case 'link.silent':
    case 'peer.garbled':
    case 'peer.barred':
      return ['warn', { type, peer: event.peer }, `${type} ${event.peer}`]
    default:
      return undefined
  }
}

function lineForSpan(span: Span, level: Level): Line {
  const { kind, id, traceId, capability, hop, failure, retries } = span
  const { peer, agent } = span.steps?.findLast(({ type }) => type === 'sent') ?? span
  const durationMs = Math.round((span.endedAt - span.startedAt) * 1000) / 1000
  const { code, outcome, text } = failure ?? {}
  const fields = {
    type: `${kind}.ended`,
    traceId,
    id,
    capability,
    hop,
    peer,
    agent,
    durationMs,
    retries,
    code,
    outcome
  }
  const ending = failure ? `failed with ${code}.${text ? ` ${text}` : ''}` : 'finished.'
  return [level, fields, `The ${kind} ${capability} ${ending}`]
}

/** Returns the way to log a problem that is no event. */
export function logTo(logger: Logger, { clock, events, tracer }: NodeContext): (error: ReachError) => void {
  const rate = { calls: limits.logLinesPerSecond, perMs: SECOND }
  // One each, so that a flood of failed calls does not hide that the node is cut off.
  const writers = new Map<Level, { bucket: TokenBucket; dropped: number }>()

  function write([level, fields, message]: Line): void {
    const now = clock.now()
    const writer = writers.get(level) ?? { bucket: new TokenBucket(rate, now), dropped: 0 }
    writers.set(level, writer)
    if (level !== 'debug' && !writer.bucket.take(now)) {
      writer.dropped++
      return
    }
    const { dropped } = writer
    writer.dropped = 0
    try {
      logger[level](dropped > 0 ? { ...fields, droppedLines: dropped } : fields, message)
    } catch {
      // Work must not fail for its log, and there is nowhere else to say so.
    }
  }

  const hear = (event: ReachEvent) => {
    const line = lineForEvent(event)
    if (line) write(line)
  }
  events.subscribe(hear, { hearsWork: false })
  tracer.onEnd = (span) => {
    const { failure, retries } = span
    const isRoutine = failure ? span.kind === 'job' && failure.code === 'BUSY' : retries === 0
    if (!isRoutine) write(lineForSpan(span, failure && !isCallersMistake({ code: failure.code! }) ? 'warn' : 'info'))
    else if (logger.isLevelEnabled?.('debug')) write(lineForSpan(span, 'debug'))
  }
  return (error) => hear({ type: 'problem', error })
}
