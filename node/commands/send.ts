import type { SendOptions } from 'agent-reach'
import { enclosingJob } from '../cli/enclosing-job.ts'
import { UsageError } from '../failure.ts'
import { visit, type JoinOptions } from '../cli/join.ts'
import { nameFor } from '../steering/intent.ts'
import { formatJson } from '../json.ts'
import { readInput } from '../cli/read-input.ts'
import { routingOf, type RoutingFlags } from '../routing/options.ts'
import { stopSignal } from '../cli/signals.ts'
import { follow } from '../tasks/follow.ts'
import { HandOver } from '../tasks/hand-over.ts'
import { note, print } from '../terminal.ts'

interface Flags
  extends JoinOptions, RoutingFlags, Pick<SendOptions, 'to' | 'key' | 'attempts' | 'priority' | 'affinity'> {
  timeout?: number
  delay?: number
  follow?: true
  intent?: true
  json?: true
}

export async function send(capability: string, argument: string | undefined, flags: Flags): Promise<void> {
  if (capability.startsWith('reach.'))
    throw new UsageError(`"${capability}" is an operator action. Use \`reach call\`.`)
  const input = argument === undefined ? undefined : await readInput(argument)
  const { to, key, timeout: timeoutMs, attempts, priority, delay: delayMs, affinity } = flags
  const options = {
    to,
    key,
    timeoutMs,
    attempts,
    priority,
    delayMs,
    affinity,
    parent: enclosingJob(),
    ...routingOf(flags)
  }
  const stop = stopSignal()
  await visit(flags, async (node, { isOperator }) => {
    const name = flags.intent ? await nameFor(node, capability, { to, key, signal: stop }) : capability
    const order = { capability: name, input, options }
    const { task, keeper, hasProvider } = await new HandOver(node, isOperator, order, stop).run()
    print(
      flags.json ? formatJson({ id: task.id, keeper: keeper && { agent: keeper.agent, id: keeper.id } }, 0) : task.id
    )
    if (keeper && !hasProvider) note(`note: "${name}" has no provider yet. The task waits at "${keeper.agent}".`)
    if (keeper && keeper.agent !== node.name) note(`note: The handler will see "${keeper.agent}" as its caller.`)
    if (flags.follow) await follow(task, stop)
  })
}
