/** `reach drain`, `reach resume` and `reach weight`. */
import { setTimeout as sleep } from 'node:timers/promises'
import type { Standing } from 'agent-reach'
import { ANSWER_MS, instancesOf, type Instance } from '../cli/each-node.ts'
import { isReachError, Refusal } from '../failure.ts'
import { visit, type JoinOptions } from '../cli/join.ts'
import { jsonLines } from '../json.ts'
import { formatTable } from '../cli/table.ts'
import { note, print } from '../terminal.ts'

const POLL_MS = 200

interface Flags extends JoinOptions {
  all?: true
  capability?: string
  json?: true
  wait?: number
}

export const drain = (target: string, flags: Flags) => steer(target, flags, 'reach.drain')

export const resume = (target: string, flags: Flags) => steer(target, flags, 'reach.resume')

export const weight = (target: string, to: number | undefined, flags: Flags) =>
  to === undefined ? steer(target, flags, 'reach.standing') : steer(target, flags, 'reach.weight', { weight: to })

function steer(target: string, flags: Flags, action: string, more = {}): Promise<void> {
  const { all = false, capability, json, wait } = flags
  return visit(flags, async (node) => {
    const endsAt = performance.now() + (wait ?? 0)
    const act = async (instance: Instance) => {
      const options = { to: instance.id, timeoutMs: ANSWER_MS }
      let standing = await node.call<Standing>(action, { capability, ...more }, options)
      while (standing.jobs > 0 && standing.state === 'draining' && performance.now() < endsAt) {
        await sleep(POLL_MS)
        standing = await node.call<Standing>('reach.standing', { capability }, options)
      }
      return { ...instance, ...(capability !== undefined && { capability }), ...standing }
    }
    const instances = await instancesOf(node, target, all)
    const outcomes = await Promise.allSettled(instances.map(act))
    // What did change is shown, even if another instance fails.
    const done = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []))
    if (done.length > 0) print(json ? jsonLines(done) : tableOf(done))
    for (const { agent, unavailable = [] } of json ? [] : done)
      for (const one of unavailable) note(`note: "${one.capability}" of "${agent}" is ${stateOf(one)}.`)
    for (const [index, outcome] of outcomes.entries()) {
      if (outcome.status === 'fulfilled') continue
      if (instances.length === 1 || !isReachError(outcome.reason)) throw outcome.reason
      const count = `${instances.length - done.length} of ${instances.length} instances`
      throw new Refusal(`${count} failed, such as ${instances[index]!.id}: ${outcome.reason.message}`)
    }
    if (wait !== undefined && done.some(({ jobs }) => jobs > 0))
      throw new Refusal('Work is still running. Run the command again to wait longer.')
  })
}

const stateOf = ({ state, reason }: Pick<Standing, 'state' | 'reason'>) => (reason ? `${state}: ${reason}` : state)

function tableOf(rows: Array<Instance & Standing>): string[] {
  return formatTable([
    ['AGENT', 'INSTANCE', 'WEIGHT', 'JOBS', 'STATE'],
    ...rows.map((row) => [row.agent, row.id, String(row.weight), String(row.jobs), stateOf(row)])
  ])
}
