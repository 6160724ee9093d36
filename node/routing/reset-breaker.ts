import type { ClosedBreakers } from 'agent-reach'
import { isReachError, Refusal } from '../failure.ts'
import { peersOf, visit, type JoinOptions } from '../join.ts'
import { jsonLines } from '../json.ts'
import { instancesOf } from '../steering/steer.ts'
import { formatTable } from '../table.ts'
import { note, print } from '../terminal.ts'

const ANSWER_MS = 10_000
const ASKED_AT_ONCE = 32

interface Flags extends JoinOptions {
  capability?: string
  from?: string
  json?: true
}

/** Each caller keeps breakers of its own, so each is told. */
export function resetBreaker(provider: string, { capability, from, json, ...joining }: Flags): Promise<void> {
  return visit(joining, async (node) => {
    await instancesOf(node, provider, true)
    const callers = from === undefined ? (await peersOf(node)).peers : await instancesOf(node, from, true)
    const closed: Array<ClosedBreakers[number] & { caller: { agent: string; id: string } }> = []
    const faults: string[] = []
    const untold = callers.values()
    const tell = async () => {
      for (const { agent, id } of untold) {
        try {
          const options = { to: id, timeoutMs: ANSWER_MS }
          const here = await node.call<ClosedBreakers>('reach.breakers.reset', { provider, capability }, options)
          closed.push(...here.map((breaker) => ({ ...breaker, caller: { agent, id } })))
        } catch (error) {
          if (!isReachError(error) || error.code === 'DENIED') throw error
          faults.push(`"${agent}" (${id}): ${error.message}`)
        }
      }
    }
    await Promise.all(Array.from({ length: ASKED_AT_ONCE }, tell))
    const rows = closed.map(({ caller, agent, id, ...breaker }) => [
      caller.agent,
      agent,
      id,
      breaker.capability,
      `${breaker.failures}`
    ])
    if (json) print(jsonLines(closed))
    else if (rows.length > 0)
      print(formatTable([['CLOSED AT', 'PROVIDER', 'INSTANCE', 'CAPABILITY', 'FAILURES'], ...rows]))
    else note(`No breaker for "${provider}" was open at the ${callers.length - faults.length} nodes that answered.`)
    if (faults.length > 0)
      throw new Refusal(`${faults.length} of ${callers.length} nodes were not reset, such as ${faults[0]}`)
  })
}
