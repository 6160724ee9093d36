import { enclosingJob } from '../cli/enclosing-job.ts'
import { Line } from '../common/turns.ts'
import { UsageError } from '../failure.ts'
import { visit, type JoinOptions } from '../cli/join.ts'
import { jsonLines } from '../json.ts'
import { askUser, showRestart, showUpdate } from '../cli/progress.ts'
import { nameFor } from '../steering/intent.ts'
import { readInput } from '../cli/read-input.ts'
import { routingOf, type RoutingFlags } from '../routing/options.ts'
import { stopSignal } from '../cli/signals.ts'
import { print } from '../terminal.ts'

interface CallOptions extends JoinOptions, RoutingFlags {
  to?: string
  key?: string
  timeout?: number
  attempts?: number
  wait?: true
  intent?: true
}

export async function call(capability: string, argument: string | undefined, options: CallOptions): Promise<void> {
  // The library would answer for this command's own short-lived node.
  if (capability.startsWith('reach.') && options.to === undefined) {
    throw new UsageError(`Every node has the reach.* capabilities. Name one: reach call ${capability} --to <agent>.`)
  }
  const input = argument === undefined ? undefined : await readInput(argument)
  const { to, key, timeout: timeoutMs, attempts, wait: waitForProvider } = options
  const signal = stopSignal()
  const over = new AbortController()
  // A handler may have several questions open, and a terminal takes one at a time.
  const asking = new Line()
  const onAsk = (question: unknown) => asking.run(() => askUser(question, over.signal))
  const parent = enclosingJob()
  const settings = { to, key, timeoutMs, attempts, waitForProvider, parent, signal, ...routingOf(options) }
  await visit(options, async (node) => {
    const name = options.intent ? await nameFor(node, capability, settings) : capability
    const calling = node.call(name, input, { ...settings, onAsk, onProgress: showUpdate, onRestart: showRestart })
    print(jsonLines(await calling.finally(() => over.abort())))
  })
}
