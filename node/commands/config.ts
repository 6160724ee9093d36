import { isMapping, valueAt } from '../common/shapes.ts'
import { describeNearExpiry, readInvite } from '../config/invite.ts'
import { findConfigFile, loadConfig, type ConfigFlags } from '../config/load.ts'
import { misspeltVariables } from '../config/overrides.ts'
import { rehearse } from '../config/rehearse.ts'
import { jsonSchema } from '../config/schema.ts'
import { UsageError } from '../failure.ts'
import { jsonLines } from '../json.ts'
import { note, print } from '../terminal.ts'

/** Headers and a program's variables often hold keys too. */
const SECRET_KEY = /^(invite|token|headers|env)$|(Secret|Key)$/

const SECRET_FLAG = /^--?[\w-]*(key|token|secret|password|header)$/i

/** A URL may be part of a program's argument. */
const withoutKeys = (text: string) =>
  text
    .replaceAll(/(:\/\/)[^/?#]*@/g, '$1(hidden)@')
    .replaceAll(/(:\/\/[^\s?]*\?).*/gs, '$1(hidden)')
    .replace(/^([\w-]*(?:key|token|secret|password|header)=).*/is, '$1(hidden)')

function withoutSecrets(value: unknown): unknown {
  if (Array.isArray(value))
    return value.map((one, index) =>
      typeof value[index - 1] === 'string' && SECRET_FLAG.test(value[index - 1]) ? '(hidden)' : withoutSecrets(one)
    )
  if (typeof value === 'string') return withoutKeys(value)
  if (!isMapping(value)) return value
  const shown = (key: string) => (SECRET_KEY.test(key) ? '(hidden)' : withoutSecrets(valueAt(value, [key])))
  return Object.fromEntries(Object.keys(value).map((key) => [key, shown(key)]))
}

export async function check(named: string | undefined, given: ConfigFlags & { json?: true }): Promise<void> {
  const flags = { ...given, config: named ?? given.config }
  // A check that passes for want of a file would let a wrong path through.
  if (flags.config !== false && findConfigFile(flags) === undefined) {
    throw new UsageError('There is no reach.yaml here. Name the file, or check the variables alone with --no-config.')
  }
  const config = await loadConfig(flags)
  const invite = await readInvite(config)
  await rehearse(config)
  const warnings = [...misspeltVariables(process.env), (invite && describeNearExpiry(invite)) ?? []].flat()
  const { file, settings } = config
  if (flags.json) return print(jsonLines({ file, settings: withoutSecrets(settings), warnings }))
  for (const warning of warnings) note(`warning: ${warning}`)
  const team = invite
    ? `the team ${invite.team.name}`
    : `the home's ${settings.team ? `team ${settings.team}` : 'current team'}`
  print(`${file ?? 'The environment'} is sound: "${invite?.agent ?? settings.name ?? 'seed'}" joins ${team}.`)
}

export function schema(): void {
  print(jsonLines(jsonSchema()))
}
