/** Lays the variables over the file and the flags over both, and checks the result as a whole. */
import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { isMapping, pathText, valueAt, type Path } from '../common/shapes.ts'
import { UsageError } from '../failure.ts'
import { check, FaultsError, type Written } from './check.ts'
import { fromFlags, fromVariables, type Override } from './overrides.ts'
import { configSchema, type Settings } from './schema.ts'

export interface ConfigFlags {
  /** `false` reads no file. */
  config?: string | false | undefined
}

export interface Config {
  settings: Settings
  file: string | undefined
  /** What the file's relative paths start from. */
  folder: string
  /** A token alone does not ask for a server, since clients read the same variable. */
  servesHttp: boolean
  /** The line, variable or flag that gave a setting. */
  placeOf(this: void, path: Path): string
}

const DEFAULT_FILES = ['reach.yaml', 'reach.yml', 'reach.json']
/** Each can be given as it is, or as `…File`. */
const SECRETS: readonly Path[] = [['invite'], ['http', 'token'], ['http', 'webhookSecret']]

const NO_FILE: Omit<Written, 'value'> = { placeOf: () => 'settings', spellingOf: () => undefined }

export function findConfigFile({ config }: ConfigFlags, env = process.env): string | undefined {
  if (config === false) return undefined
  const named = config ?? (env.REACH_CONFIG || undefined)
  if (named !== undefined) return named
  const found = DEFAULT_FILES.filter((file) => existsSync(file))
  if (found.length > 1) throw new UsageError(`This folder has ${found.join(' and ')}. Choose one with --config.`)
  return found[0]
}

const startsWith = (path: Path, start: Path) => start.every((key, depth) => path[depth] === key)
const inFile = (secret: Path): Path => [...secret.slice(0, -1), `${String(secret.at(-1))}File`]

function setAt(root: Record<string, unknown>, { path, value }: Override): void {
  let parent = root
  for (const key of path.slice(0, -1)) {
    const given = parent[key]
    // `http: 7780` is short for its `listen`. Any other mistake in the file stays, to be reported.
    const section = key === 'http' && given != null && !isMapping(given) ? { listen: given } : (given ?? {})
    if (!isMapping(section)) return
    parent = parent[key] = { ...section }
  }
  parent[path.at(-1)!] = value
}

/** A secret in a higher layer replaces a lower one's in either form. */
function layOver(value: Record<string, unknown>, layer: Override[]): void {
  for (const forms of SECRETS.map((secret) => [secret, inFile(secret)])) {
    if (!layer.some(({ path }) => forms.some((form) => startsWith(path, form)))) continue
    for (const form of forms) {
      const section = valueAt(value, form.slice(0, -1))
      if (isMapping(section)) delete section[String(form.at(-1))]
    }
  }
  for (const override of layer) setAt(value, override)
}

function resolvePaths(section: object, path: string[], folderOf: (path: Path) => string): void {
  for (const [key, value] of Object.entries(section)) {
    if (typeof value === 'string' && (key.endsWith('File') || key === 'dir')) {
      const expanded = /^~[/\\]/.test(value) ? join(homedir(), value.slice(2)) : value
      Reflect.set(section, key, resolve(folderOf([...path, key]), expanded))
    } else if (isMapping(value) && path.length === 0 && !['tags', 'capabilities'].includes(key)) {
      resolvePaths(value, [key], folderOf)
    }
  }
}

function checkTogether({ settings, placeOf }: Config): void {
  for (const secret of SECRETS) {
    const other = inFile(secret)
    if (valueAt(settings, secret) === undefined || valueAt(settings, other) === undefined) continue
    const rival = `${pathText(secret)} is given too, by ${placeOf(secret)}`
    throw new FaultsError([`${placeOf(other)}: ${pathText(other)}: ${rival}. Keep one of them.`])
  }
  if (settings.requireInvite && settings.invite === undefined && settings.inviteFile === undefined) {
    const advice = 'Give one with REACH_INVITE, --invite-file or the key inviteFile.'
    throw new FaultsError([`${placeOf(['requireInvite'])}: An invite is required, and there is none. ${advice}`])
  }
}

/** With `only`, variables and flags count for those keys alone. Throws a `UsageError` that lists the faults. */
export async function loadConfig(
  flags: ConfigFlags,
  { only, env = process.env }: { only?: readonly string[]; env?: NodeJS.ProcessEnv } = {}
): Promise<Config> {
  const file = findConfigFile(flags, env)
  const written =
    file === undefined ? { ...NO_FILE, value: {} } : await (await import('./yaml-file.ts')).openYamlFile(file)
  const isWanted = (key: string) => only?.includes(key) ?? true
  const layers = [fromVariables(env, isWanted), fromFlags(flags, isWanted)]
  const overrides = layers.flat()
  const overrideOf = (path: Path) => overrides.findLast((override) => startsWith(path, override.path))

  const { value } = written
  const namesHttp = ['http', 'mcp'].some((key) => valueAt(value, [key]) !== undefined)
  if (isMapping(value)) {
    if (value.http === null) value.http = {}
    for (const layer of layers) layOver(value, layer)
  }
  const placeOf = (path: Path) => overrideOf(path)?.source ?? written.placeOf(path)
  const spellingOf = (path: Path) => {
    const given = valueAt(value, path)
    return overrideOf(path) ? (typeof given === 'string' ? given : undefined) : written.spellingOf(path)
  }
  const settings = check(configSchema, { value, placeOf, spellingOf })

  const folder = resolve(dirname(file ?? '.'))
  resolvePaths(settings, [], (path) => (overrideOf(path) ? '.' : folder))
  const servesHttp = namesHttp || overrides.some(({ path }) => path[0] === 'http' && /listen$/i.test(path[1] ?? ''))
  const config = { settings, file, folder, servesHttp, placeOf }
  checkTogether(config)
  return config
}
