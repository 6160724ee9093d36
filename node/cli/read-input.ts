import { messageOf, UsageError } from '../failure.ts'
import { parseJson } from '../json.ts'
import { readText, readTextFile } from '../common/read-text.ts'

function parseInput(text: string, source: string, advice = ''): unknown {
  try {
    return parseJson(text)
  } catch (cause) {
    throw new UsageError(`Cannot read ${source} as JSON: ${messageOf(cause)}.${advice}`, { cause })
  }
}

/** The argument is JSON, @file, or - for standard input. */
export async function readInput(argument: string, what = 'the input'): Promise<unknown> {
  if (argument === '-') return parseInput(await readText(process.stdin, 'standard input'), 'standard input')
  if (argument.startsWith('@')) return parseInput(await readTextFile(argument.slice(1)), `"${argument.slice(1)}"`)
  return parseInput(argument, what, ` Quote it for the shell, as in '{"id": 7}' or '"text"', or give @file.`)
}
