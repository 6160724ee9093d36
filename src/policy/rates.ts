/** The rate limits of a policy's rules, as one node counts them. */
import { sourceOf } from '../audit/entries.ts'
import { setWithin } from '../protocol/collections.ts'
import { limits } from '../protocol/limits.ts'
import { TokenBucket } from '../protocol/token-bucket.ts'
import type { NumberedRule, Who } from './rulebook.ts'

type Buckets = Map<string, TokenBucket>

/** The same in a later policy, wherever the rule stands there, so that applying one gives nobody a new burst. */
const identityOf = ({ allow, agents, roles, teams }: NumberedRule) => JSON.stringify([allow, agents, roles, teams])

export class Rates {
  private byRule = new Map<NumberedRule, Buckets>()

  follow(rules: readonly NumberedRule[], now: number): void {
    const earlier = new Map(Array.from(this.byRule, ([rule, buckets]) => [identityOf(rule), buckets]))
    const limited = rules.filter(({ rateLimit }) => rateLimit)
    this.byRule = new Map(limited.map((rule) => [rule, earlier.get(identityOf(rule)) ?? new Map()]))
    for (const [rule, buckets] of this.byRule) for (const each of buckets.values()) each.setRate(rule.rateLimit!, now)
  }

  /** Takes a token, or else says how long until there is one. */
  take(rule: NumberedRule, who: Who, now: number): number | undefined {
    const buckets = this.byRule.get(rule)!
    const key = rule.rateLimit!.shared ? '' : sourceOf(who)
    let bucket = buckets.get(key)
    if (!bucket) setWithin(limits.sessions, buckets, key, (bucket = new TokenBucket(rule.rateLimit!, now)))
    return bucket.take(now) ? undefined : bucket.waitMs(now)
  }
}
