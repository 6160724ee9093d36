/** The rules about `callAll` and events. */
import { groupBy } from '../../protocol/collections.ts'
import type { Fingerprint } from '../history.ts'
import type { FanOutRecord } from '../task-history.ts'
import { describeRun, seconds, type Evidence, type Findings } from './evidence.ts'
import { wasOutOfReach } from './limits.ts'

export function oneOutcomeEach(evidence: Evidence): Findings {
  const ended = evidence.history.fanOuts.filter(({ end }) => end)
  const found = ended.flatMap((fanOut) => {
    const { capability, node, startedAt, end } = fanOut
    const text = `The callAll of "${capability}" from "${node}" at ${seconds(startedAt)}`
    return faultsOf(evidence, fanOut).map((fault) => ({
      at: end!.at,
      message: `${text} ${fault}.`,
      calls: end!.outcomes
    }))
  })
  return { checked: ended.length, found }
}

function faultsOf(evidence: Evidence, { capability, node, startedAt, isNarrowed, end }: FanOutRecord): string[] {
  const { history } = evidence
  const { at, outcomes } = end!
  const providers = history.lives.filter((life) => life.provided.includes(capability) && life.startedAt <= at)
  const faults: string[] = []
  for (const [index, { agent, id, result, outcome }] of outcomes.entries()) {
    const instances = providers.filter((life) => life.agent === agent).map((life) => life.node)
    const isSource = (given: Fingerprint) =>
      evidence.runsThatGave(capability, given).some((run) => instances.includes(run.node))
    const [run] = evidence.runsOf({ id })
    if (outcomes.findIndex((other) => other.agent === agent) < index) faults.push(`gave two outcomes for "${agent}"`)
    else if (instances.length === 0) faults.push(`gave an outcome for "${agent}", which is no provider`)
    else if (result !== undefined && !isSource(result))
      faults.push(`gave a result for "${agent}" that none of its handlers gave`)
    else if (outcome === 'not-run' && run) faults.push(`said "not-run" of work that ran ${describeRun(run)}`)
  }
  if (isNarrowed) return faults
  // Only a provider that has been there from its start, unchanged, must be known.
  const isPlain = (life: (typeof providers)[number]) =>
    (life.endedAt ?? Infinity) >= startedAt &&
    (life.changedAt ?? 0) <= life.startedAt &&
    !wasOutOfReach(history, [node, life.node], startedAt, startedAt)
  const missed = providers.find((life) => !outcomes.some(({ agent }) => agent === life.agent) && isPlain(life))
  return missed ? [...faults, `gave no outcome for "${missed.agent}", which was in reach`] : faults
}

export function eventsOnce({ history: { handled, published, subscribed } }: Evidence): Findings {
  const found: Findings['found'] = []
  const streams = groupBy(handled, ({ publisher, event, group, node, subscription }) =>
    JSON.stringify([publisher, event, group ?? [node, subscription]])
  )
  for (const stream of streams.values()) {
    const { publisher, event, group, node: firstNode } = stream[0]!
    const isOrdered =
      group === undefined ||
      !subscribed.some((one) => one.event === event && one.group === group && one.node !== firstNode)
    const unhandled = published.filter((one) => one.publisher === publisher && one.event === event)
    for (const { at, node, value } of stream) {
      const index = unhandled.findIndex((one) => one.at <= at && one.value === (value ?? one.value))
      if (index >= 0) unhandled.splice(isOrdered ? 0 : index, isOrdered ? index + 1 : 1)
      else {
        const message = `At ${seconds(at)}, "${node}" handled an event "${event}" from "${publisher}" twice, out of order or unpublished.`
        found.push({ at, message, calls: [] })
      }
    }
  }
  return { checked: handled.length, found }
}
