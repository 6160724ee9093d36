/** `node.explain`: where a call would go now, and why not elsewhere. */
import { checkOptions } from '../../protocol/check-options.ts'
import { checkCalledName } from '../../protocol/names.ts'
import { criteriaOf } from '../../routing/criteria.ts'
import type { Explanation } from '../../routing/interface.ts'
import { warningsAbout } from '../../routing/lookalikes.ts'
import type { Pool } from '../../routing/pool.ts'
import type { Bid } from '../../routing/scoring.ts'
import { tiersOf, wantOf, type Want } from '../../routing/want.ts'
import { explainSchema } from './call-options.ts'
import { explainNoRoute } from './explain.ts'
import { survey, type Viewer } from './survey.ts'

export function explain(viewer: Viewer, capability: string, options: unknown = {}): Explanation {
  checkCalledName(capability)
  const checked = checkOptions('explain', explainSchema, options)
  const { chooser, discovery, node, table } = viewer
  discovery.presence.flush()
  const want = wantOf(capability, { to: checked.to, criteria: criteriaOf(checked) })
  const chosen = chooser.tierFor(want)
  const now = node.clock.now()
  const free: Bid[] = []
  const leftOut: Explanation['leftOut'] = []
  let wouldWait = false
  for (const tier of tiersOf(want)) {
    for (const { route, bid, bar } of survey(viewer, tier)) {
      const isChosen = tier.capability === chosen.capability
      wouldWait ||= isChosen && bar?.isPassing === true
      if (isChosen && !bar) free.push(bid!)
      else {
        const { constraint, reason } = bar ?? {
          constraint: 'fallback',
          reason: `is not needed while "${chosen.capability}" is well`
        }
        leftOut.push({ ...route.view(now), constraint, reason })
      }
    }
  }
  const pool = table.poolFor(chosen)
  const shares = sharesOf(free, pool)
  const candidates = free.map((bid) => ({ ...bid.toCandidate(now), share: shares.get(bid)! }))
  const notes = [...notesOn(pool, want, chosen), ...warningsAbout(capability, viewer.federation.directory)]
  if (free.length === 0)
    notes.push(wouldWait ? 'A call would wait for a provider.' : explainNoRoute(viewer, want, false, 'call').message)
  const { agent, id } = node.self.principal
  return {
    capability,
    node: { agent, id },
    candidates: candidates.toSorted((a, b) => b.share - a.share),
    leftOut,
    notes
  }
}

/** A lighter version that has no free provider leaves its share to the heaviest. */
function sharesOf(free: readonly Bid[], { split }: Pool): Map<Bid, number> {
  const shares = new Map<Bid, number>()
  const divide = (share: number, among: readonly Bid[]) => {
    const total = among.reduce((sum, { score }) => sum + score, 0)
    for (const bid of among) shares.set(bid, (share * bid.score) / total)
    return among.length > 0 ? share : 0
  }
  const of = (version: string | undefined) => free.filter(({ route }) => route.offer.version === version)
  if (!split || of(split.main.version).length === 0) divide(1, free)
  else
    divide(
      split.lighter.reduce((left, { share, version }) => left - divide(share, of(version)), 1),
      of(split.main.version)
    )
  return shares
}

function notesOn({ split }: Pool, want: Want, chosen: Want): string[] {
  const notes: string[] = []
  if (chosen.capability !== want.capability)
    notes.push(`"${want.capability}" has no healthy provider, so a call would fall back to "${chosen.capability}".`)
  if (split) {
    const parts = [split.main, ...split.lighter].map(
      ({ share, version = 'no version' }) => `${Number((100 * share).toPrecision(3))}% to ${version}`
    )
    notes.push(`Weights split the calls: ${parts.join(', ')}.`)
  }
  return notes
}
