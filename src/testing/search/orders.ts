/** What the work of a random run is made of. */
import type { SendOptions } from '../../api.ts'
import { ReachError } from '../../protocol/errors.ts'
import { SECOND } from '../../protocol/limits.ts'
import type { Dice } from '../interface.ts'

export const AFFINITIES = ['x', 'y']

export interface Order {
  serial: number
  /** How long a handler takes. */
  ms: number
  mishap?: 'throws' | 'throws-once' | 'declines-once' | 'ignores-abort'
  load?: Uint8Array
  updates?: number
  questions?: number
  /** Nested work goes as a task. */
  delegates?: boolean
}

export const answerTo = (question: unknown) => ({ to: question })

/** The options that decide when work has its turn. */
export function lineOptions({ chance, pick, between }: Dice, capability: string): SendOptions {
  const options: SendOptions = {}
  if (chance(0.3)) options.priority = pick(['high', 'low'] as const)
  if (chance(0.15)) options.delayMs = Math.ceil(between(0, pick([5, 300, 4 * SECOND])))
  if (chance(0.3) && capability !== 'mixed') options.affinity = pick(AFFINITIES)
  return options
}

/** The history has the failure. Anything but a `ReachError` is a bug. */
export function expected(error: unknown): undefined {
  if (!(error instanceof ReachError)) throw error
}
