/** Looking into values of unknown shape, and saying where one does not fit its schema. */
import type { z } from 'zod'

export type Path = readonly PropertyKey[]

const FAULTS_SHOWN = 5

export const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value)

export function valueAt(root: unknown, path: Path): unknown {
  return path.reduce(
    (parent: any, key) => (parent != null && Object.hasOwn(parent, key) ? parent[key] : undefined),
    root
  )
}

export function pathText(path: Path): string {
  const steps = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`))
  return steps.join('').replace(/^\./, '')
}

export function faultsOf({ issues }: z.ZodError, most = FAULTS_SHOWN): string {
  return issues
    .slice(0, most)
    .map(({ path, message }) => (path.length === 0 ? message : `${pathText(path)}: ${message}`))
    .join('; ')
}

/** Throws an error that names the first field at fault. */
export function parseWith<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(value)
  if (error) throw new SyntaxError(faultsOf(error, 1))
  return data
}
