import { note } from '../terminal.ts'

/** One line of a running node's log, on standard error. */
export function log(line: string): void {
  note(`${new Date().toISOString()} ${line}`)
}
