/** A step of a trace, in words. */
import { partnerIn } from '../../protocol/names.ts'
import type { SpanRecord, Step } from './records.ts'

const OUTCOMES = { 'not-run': 'it did not run', failed: 'the handler ran', unknown: 'it may have run' }

export function formatMs(ms: number): string {
  if (ms < 1000) return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`
  const [size, unit] = ms < 120_000 ? [1000, 's'] : ms < 7_200_000 ? [60_000, 'min'] : [3_600_000, 'h']
  return `${Number((ms / size).toFixed(1))} ${unit}`
}

/** The end of a peer ID tells an agent's instances apart. */
export function nameOf({ agent = '', peer = '' }: Pick<Step, 'agent' | 'peer'>): string {
  const partner = partnerIn(agent)
  return partner === undefined ? `${agent} (${peer.slice(-6)})` : `the partner ${partner}`
}

function choiceOf({ basis, among = 0, free = 0 }: Step): string {
  switch (basis) {
    case 'score':
      return `by score, among ${free} free of ${among} providers`
    case 'named':
      return among > 1 ? `by score, among the ${among} instances that \`to\` names` : 'to the one that `to` names'
    case 'holder':
      return 'to the instance that its key, its affinity or an earlier attempt ties it to'
    case 'vacancy':
      return 'to a provider that had a slot come free'
    case 'other':
      return 'away from the provider that had just failed it'
    case 'fallback':
      return 'to a fallback, since the capability had no healthy provider'
    case 'probe':
      return 'as a probe of a provider whose breaker is open'
    default:
      return 'to the only provider'
  }
}

export function faultOf({ code, outcome, text }: Step): string {
  return `${code}${outcome ? ` (${OUTCOMES[outcome]})` : ''}${text ? `: ${text}` : ''}`
}

export function wordsFor(step: Step, { capability, caller, kind }: SpanRecord): string {
  const attempt = (step.attempt ?? 1) > 1 ? `, attempt ${step.attempt}` : ''
  switch (step.type) {
    case 'called':
      return `${kind === 'notify' ? 'notified' : 'called'} ${capability}`
    case 'stored':
      return `stored a task for ${capability}`
    case 'received':
      return `received ${capability} from ${nameOf({ agent: caller?.agent, peer: caller?.id })}`
    case 'resumed':
      return 'took it up again after a restart'
    case 'replayed':
      return 'replayed the dead letter'
    case 'held':
      return `held for an operator's approval, ${step.text}`
    case 'approved':
      return `approved by the operator ${step.agent}`
    case 'queued':
      if (kind !== 'job') return 'queued until a provider can take it'
      return step.count ? `queued behind ${step.count} more` : 'queued, first in line'
    case 'routed':
      return `routed ${choiceOf(step)}`
    case 'sent':
      return `sent to ${nameOf(step)}${attempt}`
    case 'accepted':
      return `accepted by ${nameOf(step)}, ${step.isQueued ? 'in its queue' : 'running'}`
    case 'started':
      return `started the handler${attempt}`
    case 'retried':
      return `retried${step.delayMs ? ` after ${formatMs(step.delayMs)}` : ''}, since ${nameOf(step)} gave ${faultOf(step)}`
    case 'duplicate':
      return 'a duplicate: it gets the answer of the first run'
    case 'delegated':
      return 'gave out its parent token'
    case 'late':
      return `a late answer from ${nameOf(step)} was ignored`
    case 'skipped':
      return `(${step.count} steps were not kept)`
    case 'waiting':
      return `waiting. ${step.text ?? ''}`.trim()
    case 'finished':
      return kind === 'job' ? 'finished' : `finished ${capability}`
    case 'failed':
    case 'refused':
      return `${step.type} with ${faultOf(step)}`
    case 'timed-out':
      return `timed out: ${faultOf(step)}`
    case 'dead-lettered':
      return 'kept as a dead letter'
    case 'interrupted':
      return 'the node stopped here'
  }
}
