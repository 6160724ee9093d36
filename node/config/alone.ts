/** The settings of a node that one command line sets up. */
import type { z } from 'zod'
import { valueAt, type Path } from '../common/shapes.ts'
import { check } from './check.ts'
import { loadConfig, type Config, type ConfigFlags } from './load.ts'
import { JOINING, nodeSettings, type Settings } from './schema.ts'

const MAX_AGENT_NAME = 64

/** Checks what flags gave against a part of reach.yaml's schema. */
export function checkFlags<Schema extends z.ZodType>(schema: Schema, value: unknown, placeOf: (path: Path) => string) {
  const spellingOf = (path: Path) => {
    const given = valueAt(value, path)
    return typeof given === 'string' ? given : undefined
  }
  return check(schema, { value, placeOf, spellingOf })
}

/** Further sections to take: from reach.yaml, or from flags and variables alone. */
interface More {
  ofFile?: readonly 'mcp'[]
  own?: readonly string[]
}

/** Of reach.yaml it takes only how to join. The rest is for the `reach up` that may be running beside it. */
export async function configAlone(
  flags: ConfigFlags,
  name: string,
  sections: Partial<Settings>,
  { ofFile = [], own: more = [] }: More = {}
): Promise<Config> {
  const joining = await loadConfig(flags, { only: [...JOINING, ...ofFile] })
  const ownKeys = [...Object.keys(nodeSettings), 'grace', ...more]
  const own = await loadConfig({ ...flags, config: false }, { only: ownKeys })
  const { team, bootstrap, invite, inviteFile } = joining.settings
  const taken = Object.fromEntries(ofFile.map((key) => [key, joining.settings[key]]))
  const defaultName = (invite ?? inviteFile) ? undefined : name.slice(0, MAX_AGENT_NAME)
  return {
    ...own,
    file: joining.file,
    settings: {
      name: defaultName,
      ...own.settings,
      team,
      bootstrap,
      invite,
      inviteFile,
      keeper: false,
      ...taken,
      ...sections
    },
    placeOf: (path) => (JOINING.some((key) => key === path[0]) ? joining : own).placeOf(path)
  }
}
