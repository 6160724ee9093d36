/** Plain numbers by capability and by peer, which cost a few additions until someone asks for them. */
import { setWithin } from '../../protocol/collections.ts'
import type { Failure } from '../../protocol/failure.ts'
import { limits } from '../../protocol/limits.ts'
import { isBuiltIn } from '../../protocol/names.ts'
import type { Span } from '../traces/span.ts'
import type { CapabilityMetrics, Outcomes, Traffic } from './schemas.ts'

/** From a call between two processes to a day's work. */
export const LATENCY_BOUNDS_MS = [
  0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 120_000, 600_000, 3_600_000
]

/** No capability can have this name. */
const OTHER_CAPABILITIES = '(other)'

const MISTAKES = new Set(['INVALID_INPUT', 'DENIED', 'KEY_CONFLICT', 'CANCELED', 'CLOSED', 'LOOP'])

/** A result that is too large is the handler's doing. */
export function isCallersMistake({ code, thrown }: Pick<Failure, 'code' | 'thrown'>): boolean {
  return MISTAKES.has(code) || (code === 'TOO_LARGE' && !thrown)
}

type Meter = Omit<CapabilityMetrics, 'running' | 'queued'>

const noOutcomes = (): Outcomes => ({
  ok: 0,
  failed: 0,
  mistaken: 0,
  sumMs: 0,
  buckets: Array.from({ length: LATENCY_BOUNDS_MS.length + 1 }, () => 0)
})

/** Returns whether it counts against the success rate. */
function count(outcomes: Outcomes, span: Span, failed: Failure | undefined, isMistake: boolean): boolean {
  if (isMistake) {
    outcomes.mistaken++
    return false
  }
  if (failed) outcomes.failed++
  else outcomes.ok++
  const ms = span.endedAt - span.startedAt
  let bucket = 0
  while (bucket < LATENCY_BOUNDS_MS.length && ms > LATENCY_BOUNDS_MS[bucket]!) bucket++
  outcomes.buckets[bucket]!++
  outcomes.sumMs += ms
  return failed !== undefined
}

export class Meters {
  readonly capabilities = new Map<string, Meter>()
  readonly traffic = new Map<string, Traffic>()
  deadLettered = 0
  private unknownNames = 0

  isCounted(capability: string): boolean {
    return this.capabilities.has(capability) || !isBuiltIn(capability)
  }

  countCall(span: Span, failed: Failure | undefined): void {
    const meter = this.meterOf(span.capability, span.peer !== undefined)
    const isFault = count(meter.called, span, failed, failed !== undefined && isCallersMistake(failed))
    if (span.retries > 0) {
      meter.retries += span.retries
      if (!failed) meter.savedByRetry++
    }
    if (span.peer === undefined) return
    const { peer, agent } = span.steps?.findLast(({ type }) => type === 'sent') ?? span
    const traffic = this.trafficWith(peer!, agent!)
    traffic.called++
    if (isFault) traffic.calledFailed++
  }

  /** A name that this node does not offer is a peer's text, and gets no meter of its own. */
  countJob(span: Span, failed: Failure | undefined, isCanceled: boolean, isOffered: boolean): void {
    const meter = this.meterOf(isOffered ? span.capability : OTHER_CAPABILITIES, true)
    const isMistake = failed !== undefined && (isCanceled || isCallersMistake(failed))
    const isDuplicate = span.steps?.at(-1)?.type === 'duplicate'
    if (isDuplicate || (Number.isNaN(span.actedAt) && !isMistake)) {
      meter[isDuplicate ? 'duplicates' : 'refused']++
      return
    }
    const traffic = this.trafficWith(span.peer!, span.agent!)
    traffic.served++
    if (count(meter.served, span, failed, isMistake)) traffic.servedFailed++
  }

  countDeadLetter(span: Span): void {
    if (span.number > 0) this.meterOf(span.capability, span.peer !== undefined).deadLettered++
    this.deadLettered++
  }

  /** Names that nobody provides get only part of the room, so that misspellings cannot use it up. */
  meterOf(name: string, isProvided: boolean): Meter {
    const known = this.capabilities.get(name)
    if (known) return known
    const isFull = isProvided ? false : this.unknownNames++ >= limits.metrics.unprovidedNames
    if (name !== OTHER_CAPABILITIES && (isFull || this.capabilities.size >= limits.metrics.capabilities))
      return this.meterOf(OTHER_CAPABILITIES, true)
    const meter: Meter = {
      name,
      called: noOutcomes(),
      served: noOutcomes(),
      retries: 0,
      savedByRetry: 0,
      duplicates: 0,
      refused: 0,
      deadLettered: 0
    }
    this.capabilities.set(name, meter)
    return meter
  }

  private trafficWith(id: string, agent: string): Traffic {
    const known = this.traffic.get(id)
    if (known) return known
    const traffic = { id, agent, called: 0, calledFailed: 0, served: 0, servedFailed: 0 }
    setWithin(limits.metrics.peers, this.traffic, id, traffic)
    return traffic
  }
}
