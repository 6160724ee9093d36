/** Runs the user's `scorer`. A fault in it must not stop calls, so the built-in score then stands. */
import { libraryError, messageOf, quote } from '../protocol/errors.ts'
import type { EventStream } from '../protocol/events.ts'
import type { Scorer } from './interface.ts'
import type { Bid } from './scoring.ts'

/** Keeps a sum of scores finite. */
const HIGHEST = 1e200

export function guardScorer(scorer: Scorer, events: EventStream): (bid: Bid, now: number) => void {
  let isReported = false
  const report = (fault: string, cause?: unknown) => {
    if (isReported) return
    isReported = true
    const message = `The \`scorer\` ${fault}. The built-in score is used whenever it fails.`
    events.problem(libraryError('INVALID_OPTION', message, { cause }))
  }
  return (bid, now) => {
    try {
      const score: unknown = scorer(bid.toCandidate(now))
      if (typeof score === 'number' && score >= 0) bid.score = Math.min(score, HIGHEST)
      else report(`gave ${quote(score)}, and must give a number from 0 up`)
      if (score instanceof Promise) score.catch(() => {})
    } catch (error) {
      report(`threw: ${messageOf(error)}`, error)
    }
  }
}
