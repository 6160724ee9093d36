import type { Update } from '../../protocol/envelopes.ts'
import type { Answer } from '../../protocol/failure.ts'
import type { Route } from '../../routing/route.ts'
import type { Link } from './link.ts'

/** One attempt of a call at one provider. */
export interface Leg {
  readonly id: number
  readonly link: Link
  readonly route: Route
  readonly session: string
  readonly key: string | undefined
  readonly fingerprint: string | undefined
  readonly attempt: number
  readonly isTask: boolean
  readonly owner: LegOwner
  /** The call has ended. The leg lasts until its answer, since the provider's slot is taken until then. */
  isAbandoned: boolean
  /** When its handler began, as near as this node can tell. Not a number while it is queued. */
  startedAt: number
  /** Read once, for the score and the trace. */
  answeredAt: number
}

export interface LegOwner {
  onAccepted(leg: Leg, queued: boolean): void
  onHeld(leg: Leg): void
  onUpdate(leg: Leg, update: Update): void
  onAnswer(leg: Leg, answer: Answer): void
  /** The link has gone silent or broken, or has come back. */
  onLinkChanged(): void
}
