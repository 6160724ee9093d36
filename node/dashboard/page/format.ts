import { percent as percentDown } from '../../common/words.ts'

const NONE = '–'
const short = new Intl.NumberFormat('en', { maximumSignificantDigits: 3, notation: 'compact' })
const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000]
] as const

export const number = (value: number | undefined) =>
  value === undefined ? NONE : short.format(value < 1 ? Number(value.toFixed(2)) : value)

export const perSecond = (rate: number | undefined) => (rate === undefined ? NONE : `${number(rate)}/s`)

export const percent = (share: number | undefined) => (share === undefined ? NONE : percentDown(share))

/** Rounded up, so that any failure shows. */
export const percentFailed = (share: number) => percent(Math.ceil(share * 1000 - 1e-9) / 1000)

export function duration(ms: number | undefined): string {
  if (ms === undefined) return NONE
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? ['ms', 1]
  return `${number(ms / size)} ${unit}`
}

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' })
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short', hourCycle: 'h23' })

export function moment(when: string | number): string {
  const date = new Date(when)
  if (Number.isNaN(date.getTime())) return NONE
  return (date.toDateString() === new Date().toDateString() ? clock : calendar).format(date)
}

/** The end of an id is what tells it from others. */
export const shortId = (id: string) => id.slice(-6)

export const byName = new Intl.Collator('en', { numeric: true }).compare

export const matches = (filter: string, ...texts: string[]) =>
  texts.some((text) => text.toLowerCase().includes(filter.trim().toLowerCase()))
