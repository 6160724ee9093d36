/** Runs one bridge as a node of its own, for `reach bridge <kind>`. */
import { up } from '../commands/up.ts'
import { checkFlags, configAlone } from '../config/alone.ts'
import type { ConfigFlags } from '../config/load.ts'
import { UsageError } from '../failure.ts'
import { readTextFile } from '../common/read-text.ts'
import { bridgesSchema, type Kind } from './kinds.ts'

/** What `--header` gave. */
export async function headersOf(given: string[]): Promise<Record<string, string>> {
  const texts = await Promise.all(given.map(async (one) => (one.startsWith('@') ? readTextFile(one.slice(1)) : one)))
  const lines = texts.flatMap((text) => text.split(/[\r\n]/)).filter((line) => line.trim() !== '')
  return Object.fromEntries(
    lines.map((line) => {
      const [, name, value = ''] = /^([^:]+):(.*)$/.exec(line) ?? []
      if (name === undefined) throw new UsageError('--header: expected name: value, as in "Authorization: Bearer …".')
      return [name.trim(), value.trim()]
    })
  )
}

/** `given` has the keys of reach.yaml. A fault in one is put down to the flag of the same name, or to `places[key]`. */
export async function runBridge(
  { kind, name, given, places = {} }: { kind: Kind; name: string; given: object; places?: Record<string, string> },
  flags: ConfigFlags & { json?: true; startTimeout?: string }
): Promise<void> {
  const entries = Object.entries({ required: true, startTimeout: flags.startTimeout, ...given })
  const settings = Object.fromEntries(entries.filter(([, value]) => value !== undefined))
  const bridges = checkFlags(bridgesSchema, { [kind]: { [name]: settings } }, (path) => {
    const key = String(path[2] ?? 'name')
    return places[key] ?? `--${key.replaceAll(/[A-Z]/g, '-$&').toLowerCase()}`
  })
  await up(flags, (current) => configAlone(current, name, { bridges }))
}
