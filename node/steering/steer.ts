/** `reach drain`, `reach resume` and `reach weight`. */
import { setTimeout as sleep } from 'node:timers/promises'
import type { ReachNode, Standing } from 'agent-reach'
import { isReachError, Refusal, UsageError } from '../failure.ts'
import { peersOf, throwIfCutOff, visit, type JoinOptions } from '../join.ts'
import { jsonLines } from '../json.ts'
import { formatTable } from '../table.ts'
import { print } from '../terminal.ts'

const ANSWER_MS = 10_000
const POLL_MS = 200

interface Flags extends JoinOptions {
  all?: true
  capability?: string
  json?: true
  wait?: number
}

interface Instance {
  agent: string
  id: string
}

/** An agent's name stands for several instances only with `all`, so that nobody drains a whole fleet by mistake. */
export async function instancesOf(node: ReachNode, target: string, all: boolean): Promise<Instance[]> {
  await throwIfCutOff(node)
  const { peers } = await peersOf(node)
  const found = peers
    .filter(({ agent, id }) => target === agent || target === id)
    .map(({ agent, id }) => ({ agent, id }))
    .toSorted((a, b) => (a.id < b.id ? -1 : 1))
  if (found.length === 0) throw new Refusal(`No instance of "${target}" is running. \`reach ls\` shows the agents.`)
  if (found.length === 1 || all) return found
  const ids = found.map(({ id }) => id).join(', ')
  throw new UsageError(`"${target}" has ${found.length} instances. Add --all, or name one: ${ids}.`)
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

function tableOf(rows: Array<Instance & Standing>): string[] {
  return formatTable([
    ['AGENT', 'INSTANCE', 'WEIGHT', 'JOBS', 'STATE'],
    ...rows.map((row) => [
      row.agent,
      row.id,
      String(row.weight),
      String(row.jobs),
      row.reason ? `${row.state}: ${row.reason}` : row.state
    ])
  ])
}
