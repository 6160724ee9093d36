/** JSON for every value that a call carries: large integers as they are, and bytes as `{"$bytes": "<base64>"}`. */
import { isInteger, parse, stringify } from 'lossless-json'

function parseNumber(digits: string): number | bigint {
  const number = Number(digits)
  const whole = digits.replace(/\.0+$/, '')
  if (isInteger(whole) && !Number.isSafeInteger(number)) return BigInt(whole)
  if (!Number.isFinite(number)) throw new SyntaxError(`The number ${digits} is out of range`)
  return number
}

function reviveBytes(_key: string, value: unknown): unknown {
  if (typeof value !== 'object' || value === null || !('$bytes' in value) || Object.keys(value).length > 1) return value
  const { $bytes: text } = value
  if (typeof text === 'string') {
    const bytes = Buffer.from(text, 'base64')
    // The decoder skips what it cannot read, so only the way back shows that all of it was base64.
    if (bytes.toString('base64') === text) return bytes
  }
  throw new SyntaxError('"$bytes" must be a string of padded base64, as in {"$bytes": "aGk="}')
}

function withLineAndColumn(message: string, text: string): string {
  return message.replace(/at position (\d+)$/, (_match, offset: string) => {
    const lines = text.slice(0, Number(offset)).split('\n')
    return `at line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`
  })
}

/** Throws a `SyntaxError` that says what is wrong, and where. */
export function parseJson(text: string): unknown {
  try {
    return parse(text, reviveBytes, { parseNumber })
  } catch (cause) {
    const message = cause instanceof SyntaxError ? withLineAndColumn(cause.message, text) : 'It is nested too deeply'
    throw new SyntaxError(message, { cause })
  }
}

function replaceBytes(_key: string, value: unknown): unknown {
  return value instanceof Uint8Array ? { $bytes: Buffer.from(value).toString('base64') } : value
}

/** JSON has no `undefined`, so a handler that returns nothing gives `null`. */
export function formatJson(value: unknown, indent: number): string {
  return stringify(value, replaceBytes, indent) ?? 'null'
}

export function jsonLines(value: unknown): string[] {
  return formatJson(value, 2).split('\n')
}
