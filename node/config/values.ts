/** Schemas for values that several sections share. */
import { z } from 'zod'
import { DURATION, millisecondsOf } from '../common/durations.ts'
import { messageOf } from '../failure.ts'

/** Text that the library's own reader accepts. */
export const readBy = (read: (text: string) => unknown) =>
  z.string().superRefine((text, context) => {
    try {
      read(text)
    } catch (error) {
      context.addIssue(messageOf(error))
    }
  })

const DURATION_ADVICE = 'expected a number and a unit (ms, s, m, h or d), as in 30s or 5m'

/** Gives milliseconds. A bare number is refused, since it could mean seconds as well. */
export const duration = z.string({ error: DURATION_ADVICE }).regex(DURATION, DURATION_ADVICE).transform(millisecondsOf)

export const durationUpTo = (most: string) =>
  duration.refine((ms) => ms <= millisecondsOf(most), `expected at most ${most}`)

const SIZE = /^(\d+(?:\.\d+)?) ?(?:([kKMGT])(i?)B?|B)?$/
const SIZE_ADVICE = 'expected a size, as in 512MiB or 2GB'

function bytesOf(text: string): number {
  const [, amount, prefix, binary] = SIZE.exec(text) ?? []
  const power = prefix ? 'KMGT'.indexOf(prefix.toUpperCase()) + 1 : 0
  return Math.round(Number(amount) * (binary ? 1024 : 1000) ** power)
}

/** Gives bytes. */
export const size = z
  .union([z.int().min(0), z.string().regex(SIZE, SIZE_ADVICE).transform(bytesOf)], { error: SIZE_ADVICE })
  .refine((bytes) => bytes > 0, 'expected a size above zero')
