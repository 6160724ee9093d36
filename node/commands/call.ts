import { messageOf, UsageError } from '../failure.ts'
import { visit, type JoinOptions } from '../join.ts'
import { jsonLines, parseJson } from '../json.ts'
import { readText, readTextFile } from '../read-text.ts'
import { stopSignal } from '../signals.ts'
import { print } from '../terminal.ts'

interface CallOptions extends JoinOptions {
  to?: string
  key?: string
  timeout?: number
  attempts?: number
  wait?: true
}

function parseInput(text: string, source: string, advice = ''): unknown {
  try {
    return parseJson(text)
  } catch (cause) {
    throw new UsageError(`Cannot read ${source} as JSON: ${messageOf(cause)}.${advice}`, { cause })
  }
}

async function readInput(argument: string): Promise<unknown> {
  if (argument === '-') return parseInput(await readText(process.stdin, 'standard input'), 'standard input')
  if (argument.startsWith('@')) return parseInput(await readTextFile(argument.slice(1)), `"${argument.slice(1)}"`)
  return parseInput(argument, 'the input', ` Quote it for the shell, as in '{"id": 7}' or '"text"', or give @file.`)
}

export async function call(capability: string, argument: string | undefined, options: CallOptions): Promise<void> {
  // The library would answer for this command's own short-lived node.
  if (capability.startsWith('reach.') && options.to === undefined) {
    throw new UsageError(`Every node has the reach.* capabilities. Name one: reach call ${capability} --to <agent>.`)
  }
  const input = argument === undefined ? undefined : await readInput(argument)
  const { to, key, timeout: timeoutMs, attempts, wait: waitForProvider } = options
  const signal = stopSignal()
  await visit(options, async (node) => {
    print(jsonLines(await node.call(capability, input, { to, key, timeoutMs, attempts, waitForProvider, signal })))
  })
}
