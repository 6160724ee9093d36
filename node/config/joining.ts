import type { JoinOptions } from '../cli/join.ts'
import { loadConfig, type ConfigFlags } from './load.ts'
import { JOINING } from './schema.ts'

/** So that a command run beside `reach up`, with the same file and variables, joins the same team. */
export async function joiningSettings(flags: ConfigFlags): Promise<JoinOptions> {
  const { team, bootstrap, invite, inviteFile } = (await loadConfig(flags, { only: JOINING })).settings
  return { team, bootstrap, invite, inviteFile }
}
