/** Whether a call would reach a handler. None is run. */
import type { ReachNode } from 'agent-reach'
import { counted } from '../common/words.ts'
import { messageOf, withFlags } from '../failure.ts'
import { findingsOf, nameOf, type Finding } from './findings.ts'
import { describeUnreachable, tryPeer } from './network.ts'

const MOST_TRIED = 8

export interface Trial {
  capability: string
  to: string | undefined
  /** Without one, the schema is not tried. */
  input: { value: unknown } | undefined
}

const { ok, warn, fail } = findingsOf('call')

async function obstacleAt(node: ReachNode, provider: { agent: string; id: string }, { capability, input }: Trial) {
  const dial = await tryPeer({ node, from: undefined }, provider.id)
  if (dial.fault !== undefined) return describeUnreachable(provider, dial)
  if (!input) return undefined
  try {
    const options = { to: provider.id, timeoutMs: 5000 }
    const { faults } = await node.call('reach.probe.call', { capability, input: input.value }, options)
    return faults === undefined ? undefined : `${nameOf(provider)} would refuse the input: ${faults}.`
  } catch (error) {
    return `Could not try the input at ${nameOf(provider)}: ${messageOf(error)}`
  }
}

export async function checkCall(node: ReachNode, trial: Trial): Promise<Finding[]> {
  const { capability, to } = trial
  const { candidates, leftOut, notes } = await node.explain(capability, { to })
  const remarks = notes.map((message) => withFlags({ message, outcome: 'not-run' }))
  const others = leftOut.filter(({ constraint }) => constraint !== 'to').slice(0, MOST_TRIED)
  const reasonOf = (other: (typeof others)[number]) => `${nameOf(other)} ${other.reason}.`
  if (candidates.length === 0) {
    const remark = remarks.join(' ')
    return [fail([remark, ...others.filter(({ reason }) => !remark.includes(reason)).map(reasonOf)].join(' '))]
  }

  const warnings = [...others.map(reasonOf), ...remarks].map(warn)
  if (capability.includes('/')) {
    const offered = `"${capability}" is granted, and on offer at ${counted(candidates.length, 'node')} of the partner.`
    return [ok(`${offered} A partner takes no trial, so neither its address nor the input was tried.`), ...warnings]
  }

  const tried = candidates.slice(0, MOST_TRIED)
  const obstacles = (await Promise.all(tried.map((provider) => obstacleAt(node, provider, trial)))).flatMap(
    (obstacle) => obstacle ?? []
  )
  if (obstacles.length === tried.length) return obstacles.map(fail)
  const input = trial.input ? ', and the input fits' : '. Give an input to have it checked too'
  return [
    ok(`"${capability}" can be called at ${tried.length - obstacles.length} of ${tried.length} tried${input}.`),
    ...obstacles.map(warn),
    ...warnings
  ]
}
