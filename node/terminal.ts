/** All output goes through here, so that no text from a peer or a file name can drive the terminal. */

/** Control characters (C0, DEL and C1), line separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu

/** The escapes are JSON's, so a line of JSON keeps its value. */
export function printable(text: string): string {
  return text.replaceAll(UNSAFE, (character) =>
    character === '\n' ? '\\n' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
  )
}

/** Streamed text has left standard error in the middle of a line. */
let isMidLine = false

function write(output: NodeJS.WriteStream, lines: readonly string[]): void {
  stream('', { onNewLine: true })
  if (output.writable) output.write(lines.map((line) => `${printable(line)}\n`).join(''))
}

/** Writes running text to standard error, with its line breaks and tabs. */
export function stream(text: string, { onNewLine = false } = {}): void {
  const safe = text.replaceAll('\r\n', '\n').replaceAll(/[^\n\t]+/g, printable)
  const whole = onNewLine && isMidLine ? `\n${safe}` : safe
  if (whole === '') return
  isMidLine = !whole.endsWith('\n')
  if (process.stderr.writable) process.stderr.write(whole)
}

/** The terminal has echoed the user's Enter. */
export function noteLineEnded(): void {
  isMidLine = false
}

/** Writes a command's result to standard output. */
export function print(lines: string | readonly string[]): void {
  write(process.stdout, typeof lines === 'string' ? [lines] : lines)
}

/** Writes advice for one who is watching. A script or a pipe gets none. */
export function hint(...lines: string[]): void {
  if (process.stdout.isTTY && process.stderr.isTTY) note(...lines)
}

/** Writes what is meant for a person to standard error. */
export function note(...lines: string[]): void {
  write(process.stderr, lines)
}
