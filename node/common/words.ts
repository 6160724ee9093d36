/** Numbers, lists and quotations in words. The dashboard's page uses this too, so it imports nothing. */

const EXCERPT_LENGTH = 300

export const count = (value: number) => value.toLocaleString('en', { maximumFractionDigits: 2 })

export const counted = (amount: number, noun: string) => `${count(amount)} ${noun}${amount === 1 ? '' : 's'}`

/** Rounded down, so that 100% means all. */
export const percent = (share: number) => `${Math.floor(share * 1000 + 1e-9) / 10}%`

/** "And 1 more" would be no shorter than the item. */
export function someOf(items: readonly string[], most: number): string {
  const rest = items.length - most
  return rest > 1 ? `${items.slice(0, most).join(', ')} and ${count(rest)} more` : items.join(', ')
}

/** The start of another program's text on one line, to quote in a message. */
export const excerptOf = (text: string) =>
  text.trim().replaceAll(/\s+/g, ' ').slice(0, EXCERPT_LENGTH).toWellFormed() || '(nothing)'
