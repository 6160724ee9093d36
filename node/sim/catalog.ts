/** The built-in scenarios, and how a name on the command line becomes a file. */
import { existsSync, readdirSync, statSync } from 'node:fs'
import { basename, join, resolve } from 'node:path'
import { likelyTypo } from '../common/likely.ts'
import { PACKAGE_FOLDER } from '../common/package.ts'
import { UsageError } from '../failure.ts'

export const BUILT_IN_FOLDER = join(PACKAGE_FOLDER, 'scripts', 'scenarios')

export function builtInNames(): string[] {
  return readdirSync(BUILT_IN_FOLDER)
    .filter((file) => file.endsWith('.js'))
    .map((file) => basename(file, '.js'))
    .toSorted()
}

export function fileOf(name: string): string {
  const names = builtInNames()
  if (names.includes(name)) return join(BUILT_IN_FOLDER, `${name}.js`)
  if (existsSync(name) && statSync(name).isFile()) return resolve(name)
  if (existsSync(name)) throw new UsageError(`"${name}" is not a file. Name one scenario, as in ${join(name, 'a.js')}.`)
  if (/[./\\]/.test(name)) throw new UsageError(`There is no file "${resolve(name)}".`)

  const likely =
    [`${name}.js`, `${name}.mjs`].find((file) => existsSync(file)) ??
    likelyTypo(name, names) ??
    names.find((known) => known.includes(name.toLowerCase()))
  const advice = likely ? `Did you mean "${likely}"?` : `The built-in ones are ${names.join(', ')}.`
  throw new UsageError(`There is no built-in scenario or file named "${name}". ${advice}`)
}
