/** Why a call found no provider, in words that say what to do. */
import { isLost } from '../../discovery/catalog.ts'
import { FULL_RELAY_EXPLANATIONS } from '../../discovery/dial-failures.ts'
import { hintAtPartners } from '../../federation/outlook.ts'
import { listUpTo } from '../../protocol/errors.ts'
import { refusal, type Failure } from '../../protocol/failure.ts'
import { nearest } from '../../protocol/nearest.ts'
import { namesOf } from '../../protocol/offers.ts'
import { isCircuitLimit } from '../../protocol/ports.ts'
import { encodeValue } from '../../protocol/values.ts'
import { spellingsOf } from '../../routing/lookalikes.ts'
import type { Bid } from '../../routing/scoring.ts'
import { tiersOf, type Want } from '../../routing/want.ts'
import { lastRuledOut, survey, type Barred, type Viewer } from './survey.ts'

const NAMES_SHOWN = 3
const listOf = (names: Iterable<string>) =>
  listUpTo(
    NAMES_SHOWN,
    Array.from(names, (name) => `"${name}"`)
  )

const ADVICE: Record<string, string> = {
  version: 'Start a provider of that version, or widen `version`.',
  tags: 'Start a provider with those tags, or ask for fewer.',
  minSuccessRate: 'Mend it, or lower `minSuccessRate`.',
  breaker: 'Mend it: it is tried again by itself.',
  scorer: "Start another provider, or change this node's `scorer`."
}

/** Nobody matches, or every provider in reach is unready or unwell. */
export function isRuledOut({ chooser, links, table }: Viewer, want: Want): boolean {
  const isOut = (bid: Bid, tier: Want) =>
    links.mayReach(bid.route.peer) && !(chooser.isSound(bid.route, tier) && chooser.isAllowed(bid, tier))
  return tiersOf({ ...want, needs: 'slot' }).every((tier) =>
    table.poolFor(tier).field.bids.every((bid) => isOut(bid, tier))
  )
}

/** The advice differs for a call that has failed, a task that has, and work that still waits. */
export type Plight = 'call' | 'task' | 'waiting'

export function explainNoRoute(viewer: Viewer, want: Want, isByAffinity: boolean, plight: Plight): Failure {
  const [first, ...fallbacks] = tiersOf(want)
  const failed = explainTier(viewer, first!, isByAffinity, plight)
  if (fallbacks.length === 0 || want.holder !== undefined) return failed
  const others = fallbacks.map((tier) => {
    const [last] = lastRuledOut(survey(viewer, tier))
    return `"${tier.capability}" (${last ? describe(last) : 'nobody provides it'})`
  })
  return refusal(failed.code, `${failed.message} No fallback could take it: ${others.join('; ')}.`, {
    details: failed.details
  })
}

const describe = ({ route, bar }: Barred) => `"${route.agent}" ${bar.reason}`

function explainTier(viewer: Viewer, want: Want, isByAffinity: boolean, plight: Plight): Failure {
  const [isTask, isWaiting] = [plight === 'task', plight === 'waiting']
  const { capability, to, holder } = want
  const { discovery, federation, links } = viewer
  const ofPartner = federation.explain(capability)
  if (ofPartner) return ofPartner
  const last = lastRuledOut(survey(viewer, want))
  const constraint = last[0]?.bar.constraint
  const details = (more?: object) => ({ details: encodeValue({ constraint: constraint ?? 'capability', ...more }) })
  const sentences = (...parts: string[]) => [...parts, discovery.describeIsolation()].join(' ').trim()
  const patience = isTask ? 'a longer `timeoutMs`' : '`waitForProvider`'
  if (constraint !== undefined && !['to', 'idempotent', 'reachable'].includes(constraint)) {
    // One provider stands for all that have the same reason.
    const reasons = [...new Map(last.map((barred) => [barred.bar.reason, barred])).values()].slice(0, NAMES_SHOWN)
    const more = last.length > reasons.length ? `; and ${last.length - reasons.length} more` : ''
    const advice = constraint === 'ready' && !isWaiting ? `Wait for it with ${patience}.` : (ADVICE[constraint] ?? '')
    const fault = `No provider of "${capability}" is left after the constraint \`${constraint}\``
    return refusal('NO_PROVIDER', `${fault}: ${reasons.map(describe).join('; ')}${more}. ${advice}`.trim(), details())
  }
  for (const { route } of constraint === 'reachable' ? last : []) {
    const failure = links.peek(route.peer)?.failure
    if (!isCircuitLimit(failure)) continue
    const fault = `"${capability}" is provided by "${route.agent}", which ${FULL_RELAY_EXPLANATIONS[failure]}.`
    return refusal('UNREACHABLE', fault)
  }
  if (holder !== undefined) {
    const agent = federation.directory.get(holder)?.manifest.author.agent
    const where = agent ? `"${agent}" (${holder})` : holder
    if (isWaiting)
      return refusal(
        'UNREACHABLE',
        sentences(`It is tied to ${where}, which cannot be reached.`, 'It goes on once that instance is back.')
      )
    const what = isByAffinity ? 'Work with this `affinity` goes' : 'This key went'
    const advice = isByAffinity
      ? `It moves once that instance has left; wait for that with ${patience}.`
      : 'Start it again with its data folder, and repeat the key.'
    return refusal('UNREACHABLE', sentences(`${what} to ${where}, which cannot be reached.`, advice))
  }
  if (constraint === 'reachable') {
    const agents = listOf(new Set(last.map(({ route }) => route.agent)))
    const advice = 'Check that it runs, and that its `listen` or `announce` address can be dialled from here.'
    return refusal(
      'UNREACHABLE',
      sentences(`"${capability}" is provided by ${agents}, which cannot be reached.`, advice)
    )
  }

  if (constraint === 'idempotent') {
    const fault = `"${capability}" was taken for idempotent work, and no provider that declares it so is left.`
    return refusal('NO_PROVIDER', `${fault} Start one, or give the work a new key.`, details())
  }
  if (constraint === 'to') {
    const agents = nearest(to!, new Set(last.map(({ route }) => route.agent)), NAMES_SHOWN)
    return refusal(
      'NO_PROVIDER',
      sentences(`No instance of "${to}" provides "${capability}".`, `These do: ${listOf(agents)}.`),
      details()
    )
  }
  const known = new Set(federation.directory.listed().flatMap(({ manifest }) => manifest.body.offers.flatMap(namesOf)))
  known.delete(capability)
  const names = nearest(capability, known, NAMES_SHOWN, Math.max(2, capability.length / 4))
  const some = [...known].toSorted().slice(0, NAMES_SHOWN)
  const spellings = spellingsOf(capability, federation.directory).slice(0, NAMES_SHOWN)
  const hint =
    spellings.length > 0
      ? `It is on offer spelled ${listOf(spellings)}: call that, or have its provider add an alias.`
      : names.length > 0
        ? `The nearest names are ${listOf(names)}.`
        : `The names on offer include ${listOf(some)}.`
  const advice = isWaiting
    ? 'It goes on once an agent does.'
    : `Start an agent that does${isTask ? ' and replay the task' : ''}, or wait for one with ${patience}.`
  const lost = new Set(
    [...discovery.catalog.all()]
      .filter((entry) => isLost(entry) && entry.manifest.body.offers.flatMap(namesOf).includes(capability))
      .map(({ manifest }) => manifest.author.agent)
  )
  const lead = lost.size > 0 ? `${listOf(lost)} did, and went with no goodbye.` : hint
  const message = sentences(
    `No agent provides "${capability}".`,
    ...(known.size + lost.size > 0 ? [lead] : []),
    ...hintAtPartners([...federation.relations.values()], capability),
    advice
  )
  return refusal('NO_PROVIDER', message, details({ nearest: [...new Set([...spellings, ...names])] }))
}
