/** What a scenario file exports, and how it is read. */
import { fileURLToPath } from 'node:url'
import type { RecordOptions, TestNetwork } from 'agent-reach/testing'
import { z } from 'zod'
import { UsageError } from '../failure.ts'
import { readTextFile } from '../common/read-text.ts'
import type { Expect } from './expectations.ts'
import { importFile, placeOfSyntaxError } from './import-file.ts'
import type { Load, LoadOptions } from './load.ts'
import { causeOf, checked, describeMistake } from './mistakes.ts'
import { placeInStack, type Place } from './places.ts'
import { unlessStuck } from './stuck.ts'

export interface Tools {
  load(options: LoadOptions): Load
  expect: Expect
}

export interface Scenario {
  file: string
  description: string
  timeoutMs?: number | undefined
  record?: RecordOptions | undefined
  play(net: TestNetwork, tools: Tools): unknown
}

const settingsSchema = z.object({
  description: z.string().default(''),
  timeoutMs: z.number().positive().optional(),
  // The network checks these.
  record: z.custom<RecordOptions>().optional()
})

function scenarioFrom(file: string, exported: Record<string, unknown>): Scenario {
  const play = exported.default
  if (typeof play !== 'function') {
    const fault = play === undefined ? 'It has no default export' : 'Its default export is not a function'
    throw new UsageError(`${fault}. Write export default async function (net, { load, expect }) { … }.`)
  }
  const settings = checked(settingsSchema, { ...exported }, 'text for `description`, and milliseconds for `timeoutMs`')
  return { file, ...settings, play: play as Scenario['play'] }
}

function placeOfLoadError(file: string, error: unknown): Place | undefined {
  const place = placeInStack(error)
  if (place || !(error instanceof SyntaxError)) return place
  const found = placeOfSyntaxError(file)
  return found && { file: fileURLToPath(found.url), line: found.line }
}

export async function readScenario(file: string): Promise<Scenario> {
  // Node would import another encoding as nonsense, or with letters replaced.
  await readTextFile(file)
  try {
    return scenarioFrom(file, await unlessStuck(importFile(file)))
  } catch (cause) {
    const mistake = { message: causeOf(cause), file, ...placeOfLoadError(file, cause) }
    throw new UsageError(describeMistake(mistake), { cause })
  }
}
