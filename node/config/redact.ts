/** Settings as they may be shown. */
import { isMapping, valueAt } from '../common/shapes.ts'

/** Headers and a program's variables often hold keys too. */
const SECRET_KEY = /^(invite|token|headers|env)$|(Secret|Key)$/

const SECRET_FLAG = /^--?[\w-]*(key|token|secret|password|header)$/i

/** A URL may be part of a program's argument. */
const withoutKeys = (text: string) =>
  text
    .replaceAll(/(:\/\/)[^/?#]*@/g, '$1(hidden)@')
    .replaceAll(/(:\/\/[^\s?]*\?).*/gs, '$1(hidden)')
    .replace(/^([\w-]*(?:key|token|secret|password|header)=).*/is, '$1(hidden)')

export function withoutSecrets(value: unknown): unknown {
  if (Array.isArray(value))
    return value.map((one, index) =>
      typeof value[index - 1] === 'string' && SECRET_FLAG.test(value[index - 1]) ? '(hidden)' : withoutSecrets(one)
    )
  if (typeof value === 'string') return withoutKeys(value)
  if (!isMapping(value)) return value
  const shown = (key: string) => (SECRET_KEY.test(key) ? '(hidden)' : withoutSecrets(valueAt(value, [key])))
  return Object.fromEntries(Object.keys(value).map((key) => [key, shown(key)]))
}
