import { Console } from 'node:console'
import { access, constants, writeFile } from 'node:fs/promises'
import { dirname } from 'node:path'
import { ExitCode, messageOf, UsageError } from '../failure.ts'
import { stopSignal } from '../cli/signals.ts'
import { formatTable } from '../cli/table.ts'
import { jsonLines } from '../json.ts'
import { hint, note, print } from '../terminal.ts'
import { BUILT_IN_FOLDER, builtInNames, fileOf } from './catalog.ts'
import { describeMistake } from './mistakes.ts'
import { pageOf } from './page/page.ts'
import { reportOn } from './report.ts'
import type { RunOptions } from './run.ts'
import { readScenario } from './scenario.ts'
import { reportLines } from './text.ts'

/** Deep enough to reach the scenario from inside the library's checks. */
const STACK_FRAMES = 30

interface SimOptions extends RunOptions {
  json?: boolean
  html?: string
}

async function list({ json, ...others }: SimOptions): Promise<void> {
  const [option] = Object.keys(others)
  if (option) throw new UsageError(`--${option} needs a scenario, as in: reach sim split-brain.`)
  const scenarios = []
  for (const name of builtInNames()) {
    const { description, file } = await readScenario(fileOf(name))
    scenarios.push({ name, description, file })
  }
  if (json) return print(jsonLines(scenarios))
  print(formatTable([['SCENARIO', 'WHAT HAPPENS'], ...scenarios.map(({ name, description }) => [name, description])]))
  hint('', 'Run one with: reach sim <scenario>', `To write your own, copy one from ${BUILT_IN_FOLDER}`)
}

function cannotWrite(file: string) {
  return (cause: unknown) => {
    throw new UsageError(`Cannot write the page "${file}": ${messageOf(cause)}.`, { cause })
  }
}

async function play(name: string, { json, html, ...options }: SimOptions): Promise<void> {
  Error.stackTraceLimit = STACK_FRAMES
  // What a scenario logs must not spoil the JSON.
  if (json) globalThis.console = new Console(process.stderr)
  const file = fileOf(name)
  if (html !== undefined) await access(dirname(html), constants.W_OK).catch(cannotWrite(html))
  const scenario = await readScenario(file)
  const { runScenario } = await import('./run.ts')
  // A simulation leaves nothing to clear away, and with no handler Ctrl-C also ends a loop that never yields.
  const signal = options.real ? stopSignal() : undefined
  const report = reportOn(name, scenario.description, await runScenario(scenario, { ...options, signal }))

  if (json) print(jsonLines(report))
  else print(reportLines(report))
  if (report.error) note(`error: ${describeMistake(report.error)}`)
  if (signal?.aborted) process.exitCode = ExitCode.interrupted
  else if (!report.ok) process.exitCode = report.error ? ExitCode.usage : ExitCode.failed
  if (html === undefined) return
  await writeFile(html, pageOf(report)).catch(cannotWrite(html))
  note(`Wrote ${html}`)
}

/** A timer or a socket that the scenario left open must not keep the program alive once its output has been taken. */
function exitOnceWritten(): void {
  const exit = () => process.stdout.write('', () => process.stderr.write('', () => process.exit()))
  setTimeout(exit, 100).unref()
}

export function sim(name: string | undefined, options: SimOptions): Promise<void> {
  return name === undefined ? list(options) : play(name, options).finally(exitOnceWritten)
}
