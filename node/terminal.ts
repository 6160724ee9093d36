/** All output goes through here, so that no text from a peer or a file name can drive the terminal. */

/** Control characters (C0, DEL and C1), line separators, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu

/** The escapes are JSON's, so a line of JSON keeps its value. */
export function printable(text: string): string {
  return text.replaceAll(UNSAFE, (character) =>
    character === '\n' ? '\\n' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
  )
}

function write(stream: NodeJS.WriteStream, lines: readonly string[]): void {
  if (stream.writable) stream.write(lines.map((line) => `${printable(line)}\n`).join(''))
}

/** Writes a command's result to standard output. */
export function print(lines: string | readonly string[]): void {
  write(process.stdout, typeof lines === 'string' ? [lines] : lines)
}

/** Writes what is meant for a person to standard error. */
export function note(...lines: string[]): void {
  write(process.stderr, lines)
}
