import { z } from 'zod'
import type { Path } from '../common/shapes.ts'
import { checkFlags, configAlone } from '../config/alone.ts'
import type { ConfigFlags } from '../config/load.ts'
import { readYamlFile } from '../config/yaml-file.ts'
import { messageOf, UsageError } from '../failure.ts'
import { parseJson } from '../json.ts'
import { CommandWay } from '../provide/command-way.ts'
import { capabilitiesSchema } from '../provide/config.ts'
import { up } from './up.ts'

const OPTION_FLAGS = ['description', 'idempotent', 'concurrency', 'timeout'] as const

interface ProvideFlags extends ConfigFlags, Partial<Record<(typeof OPTION_FLAGS)[number], string | true>> {
  text?: true
  messages?: true
  set?: string[]
  json?: true
}

/** A scalar stays text, since the schema knows which type was meant. */
async function entryOf(pair: string): Promise<[string, unknown]> {
  const [, key, text = ''] = /^(\w+)=(.*)$/s.exec(pair) ?? []
  if (key === undefined) throw new UsageError('--set: expected key=value, as in version=1.2.0.')
  if (text.startsWith('@')) return [key, await readYamlFile(text.slice(1), z.unknown())]
  try {
    return [key, /^[[{]/.test(text) ? parseJson(text) : text]
  } catch (cause) {
    throw new UsageError(`--set ${key}: expected JSON: ${messageOf(cause)}.`, { cause })
  }
}

async function capabilitiesOf(name: string, command: string[], flags: ProvideFlags) {
  const named = OPTION_FLAGS.filter((flag) => flags[flag] !== undefined)
  const settings: Record<string, unknown> = {
    ...Object.fromEntries(await Promise.all((flags.set ?? []).map(entryOf))),
    ...Object.fromEntries(named.map((flag) => [flag, flags[flag]])),
    ...((flags.text ?? flags.messages) && { format: flags.text ? 'text' : 'messages' }),
    command
  }
  const placeOf = ([, key]: Path) =>
    key === undefined ? 'the capability' : named.some((flag) => flag === key) ? `--${String(key)}` : '--set'
  return checkFlags(capabilitiesSchema, { [name]: settings }, placeOf)
}

export async function provide(name: string, command: string[], flags: ProvideFlags): Promise<void> {
  // Without the mark, an option that was meant for the program could be taken as this command's.
  if (process.argv.at(-command.length - 1) !== '--')
    throw new UsageError(`Put -- before the program: reach provide ${name} -- ${command.join(' ')}`)
  const { way } = (await capabilitiesOf(name, command, flags))[name]!
  const fault = new CommandWay({ ...way, command }, () => {}).probe()
  if (fault) {
    const advice = command[0]!.includes(' ') ? ' No shell splits it: leave out the quotes, or use sh -c.' : ''
    throw new UsageError(`The program ${fault}.${advice}`)
  }
  await up(flags, async (given) =>
    configAlone(given, name, { capabilities: await capabilitiesOf(name, command, given) })
  )
}
