/** What each kind of bridge implements, and what it is given. */
import type { CapabilityOptions, ReachNode } from 'agent-reach'
import type { Log, Way } from '../provide/adapter.ts'

export interface Offer {
  options: CapabilityOptions
  way: Way
}

/** One connection to the other side, from the attempt to make it until its loss. */
export interface Session {
  readonly node: ReachNode
  /** The bridge's key in reach.yaml. */
  readonly name: string
  /** What relative paths start from. */
  readonly folder: string
  /** Names the bridge on each line, and escapes the text. */
  readonly log: Log
  /** Aborts when the session is over, which may be before it has connected. The reason is an `Error`. */
  readonly signal: AbortSignal
  /** Replaces all that it provides, by capability name. One that the node refuses is logged and left out. */
  offer(offers: ReadonlyMap<string, Offer>): void
  /** Withdraws all, ends the session and tries again later. Jobs still under way are lost. `why` is a sentence. */
  lose(why: string): void
  /** `words` gives a sentence to add to any fault, such as what a program last printed. */
  explainWith(words: () => string): void
  /** Adds to what is done when the session is over, even if it never connected. The last added runs first. */
  onEnd(release: () => unknown): void
}

/** Resolves once it has connected and made its offers. Its error's message should hold the other side's own words. */
export type Connect<Settings> = (settings: Settings, session: Session) => Promise<void>
