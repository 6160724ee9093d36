/** The public types of routing. */

export interface RoutingOptions {
  /** A range of versions, as npm writes them, such as `^1.2`. */
  version?: string
  /** A provider must have every one of these. */
  tags?: Readonly<Record<string, string>>
  /** From 0 to 1, of this node's recent calls to that provider. */
  minSuccessRate?: number
  prefer?: 'cheap' | 'fast'
  /** Other capabilities, tried in order while the first has no healthy provider. */
  fallback?: string | readonly string[]
}

export interface ExplainOptions extends RoutingOptions {
  /** An agent name or a peer ID. */
  to?: string
}

/** The factors whose product is the built-in score. */
export interface ScoreParts {
  weight: number
  zone: number
  cost: number
  success: number
  load: number
  speed: number
}

/** What a provider declares, and what this node has seen of it. */
export interface ProviderView {
  agent: string
  id: string
  /** The capability that was asked for, or one of its fallbacks. */
  capability: string
  version?: string
  tags: Record<string, string>
  weight: number
  cost?: number
  concurrency: number
  /** Its running and queued work, as far as this node knows. */
  load: number
  successRate: number
  /** Typical, without time in its queue. Absent until it has answered this node. */
  latencyMs?: number
  breaker: 'closed' | 'open' | 'half-open'
}

export interface Candidate extends ProviderView {
  parts: ScoreParts
  score: number
}

/** Gives the score to use in place of `candidate.score`. Work is shared in proportion, and 0 rules a provider out. */
export type Scorer = (candidate: Candidate) => number

export interface Explanation {
  capability: string
  /** The node whose view this is. */
  node: { agent: string; id: string }
  /** Best first. `share` is the chance that it gets the next call. */
  candidates: Array<Candidate & { share: number }>
  leftOut: Array<ProviderView & { constraint: string; reason: string }>
  /** Other spellings of the name, schemas that differ, and why a call would fail or wait. */
  notes: string[]
}
