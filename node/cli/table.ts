import stringWidth from 'string-width'
import { printable } from '../terminal.ts'

/** Aligns by the width on screen, which for Chinese or emoji is not the length. */
export function formatTable(rows: ReadonlyArray<readonly string[]>): string[] {
  const cells = rows.map((row) => row.map(printable))
  const widths: number[] = []
  for (const row of cells) {
    row.slice(0, -1).forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, stringWidth(cell))))
  }
  const padded = (cell: string, column: number) => {
    const width = widths[column]
    return width === undefined ? cell : cell + ' '.repeat(width - stringWidth(cell))
  }
  return cells.map((row) => row.map(padded).join('  ').trimEnd())
}
