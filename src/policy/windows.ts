/** Times of the week, by the wall clock of a time zone. */
import { MINUTE } from '../protocol/limits.ts'

const DAY_NAMES = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun']
const DAY = `(${DAY_NAMES.join('|')})`
const TIME = String.raw`(?:[01]?\d|2[0-3]):[0-5]\d`
export const DAYS = new RegExp(`^${DAY}(?: *- *${DAY})?$`, 'i')
export const HOURS = new RegExp(`^(${TIME}) *- *(${TIME}|24:00)$`)

export interface Window {
  days?: string[] | undefined
  hours?: string | undefined
  timeZone: string
}

/** Each costs tens of microseconds to make, and a policy may name one zone a thousand times. */
const formats = new Map<string, Intl.DateTimeFormat>()

function formatFor(timeZone: string): Intl.DateTimeFormat {
  const key = timeZone.toLowerCase()
  const fields = { weekday: 'short', hour: 'numeric', minute: 'numeric', hourCycle: 'h23' } as const
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat('en-US', { timeZone, ...fields }))
  return formats.get(key)!
}

/** Only later versions of Node take an offset such as "+02:00", and a team may run several. */
export function isTimeZone(name: string): boolean {
  try {
    return /^[a-z]/i.test(name) && Boolean(formatFor(name))
  } catch {
    return false
  }
}

const dayOf = (name: string) => DAY_NAMES.indexOf(name.toLowerCase())

function minutesOf(time: string): number {
  const [hours, minutes] = time.split(':').map(Number)
  return hours! * 60 + minutes!
}

function hasDay(span: string, day: number): boolean {
  const [, first, last = first] = DAYS.exec(span)!
  const since = (other: number) => (other - dayOf(first!) + 7) % 7
  return since(day) <= since(dayOf(last!))
}

/** Hours that pass midnight belong to the day on which they begin. */
function isWithin({ days = ['mon-sun'], hours = '0:00-24:00', timeZone }: Window, date: number): boolean {
  const parts = formatFor(timeZone).formatToParts(date)
  const { weekday, hour, minute } = Object.fromEntries(parts.map(({ type, value }) => [type, value]))
  const now = minutesOf(`${hour}:${minute}`)
  const [from, until] = HOURS.exec(hours)!.slice(1).map(minutesOf) as [number, number]
  if (from < until ? now < from || now >= until : now < from && now >= until) return false
  const day = (dayOf(weekday!) + (now < from ? 6 : 0)) % 7
  return days.some((span) => hasDay(span, day))
}

const lastAnswers = new WeakMap<readonly Window[], { minute: number; isOpen: boolean }>()

/** Whether any of them holds the date. The answer is worked out once a minute. */
export function isDuring(windows: readonly Window[], date: number): boolean {
  const minute = Math.floor(date / MINUTE)
  const last = lastAnswers.get(windows)
  if (last?.minute === minute) return last.isOpen
  const isOpen = windows.some((window) => isWithin(window, date))
  lastAnswers.set(windows, { minute, isOpen })
  return isOpen
}

export function describeWindows(windows: readonly Window[]): string {
  const describe = ({ days, hours, timeZone }: Window) => [days?.join(', '), hours, timeZone].filter(Boolean).join(' ')
  return windows.map(describe).join(' or ')
}
