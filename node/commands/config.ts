import { describeNearExpiry, readInvite } from '../config/invite.ts'
import { findConfigFile, loadConfig, type ConfigFlags } from '../config/load.ts'
import { misspeltVariables } from '../config/overrides.ts'
import { withoutSecrets } from '../config/redact.ts'
import { rehearse } from '../config/rehearse.ts'
import { jsonSchema } from '../config/schema.ts'
import { UsageError } from '../failure.ts'
import { jsonLines } from '../json.ts'
import { note, print } from '../terminal.ts'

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
