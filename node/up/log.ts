/** A running node's log, on standard error: lines for a person, or pino's JSON. */
import type { Logger } from 'agent-reach'
import { CLI_AGENT } from '../cli/join.ts'
import { note } from '../terminal.ts'

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const
type Level = (typeof LOG_LEVELS)[number]

const PREFIXES = { debug: '', info: '', warn: 'warning: ', error: 'error: ' }

function writeText(
  level: Level,
  { traceId, droppedLines }: { traceId?: string; droppedLines?: number },
  message: string
) {
  const trace = traceId === undefined ? '' : ` trace=${traceId}`
  const dropped = droppedLines === undefined ? '' : ` (after ${droppedLines} lines that were left out)`
  note(`${new Date().toISOString()} ${PREFIXES[level]}${message}${trace}${dropped}`)
}

let write: (level: Level, fields: object, message: string) => void = writeText
let least: Level = 'info'

const isLevelEnabled = (level: string) => LOG_LEVELS.indexOf(level as Level) >= LOG_LEVELS.indexOf(least)
const at = (level: Level) => (fields: object, message: string) => {
  if (isLevelEnabled(level)) write(level, fields, message)
}

/** Each `reach` command joins and leaves, which would bury the lines about agents. */
const isCommandPassing = ({ type, agent }: { type?: string; agent?: string }) =>
  agent === CLI_AGENT && type?.startsWith('peer.')

export const logger: Logger = {
  debug: at('debug'),
  info: (fields, message) => at(isCommandPassing(fields) ? 'debug' : 'info')(fields, message),
  warn: at('warn'),
  error: at('error'),
  isLevelEnabled
}

export async function configureLog({ format, level }: { format: 'text' | 'json'; level: Level }): Promise<void> {
  least = level
  if (format === 'text') return void (write = writeText)
  const { pino } = await import('pino')
  const json = pino(
    { level: 'debug', timestamp: pino.stdTimeFunctions.isoTime },
    { write: (line) => note(line.trimEnd()) }
  )
  write = (as, fields, message) => json[as](fields, '%s', message)
}

/** A line that begins with "warning: " or "error: " has that level. */
export function log(line: string): void {
  const level = (['warn', 'error'] as const).find((one) => line.startsWith(PREFIXES[one])) ?? 'info'
  logger[level]({}, line.slice(PREFIXES[level].length))
}
