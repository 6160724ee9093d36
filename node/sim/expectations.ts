/** A scenario's own claims. One that fails is recorded and the scenario goes on, so that a run shows them all. */
import { z } from 'zod'
import { count } from '../common/words.ts'
import { duration } from './format.ts'
import { checked } from './mistakes.ts'
import { placeInStack, type Place } from './places.ts'

export interface Expectation extends Partial<Place> {
  claim: string
  ok: boolean
  /** What was measured, and the bound on it. */
  detail: string
}

type Bound = (claim: string, measured: number, bound: number) => void

export interface Expect extends Record<'equal' | 'atLeast' | 'atMost' | 'withinMs', Bound> {
  (claim: string, holds: boolean): void
}

/** The worst of no measurements is infinite or NaN, which must fail and not pass for a mistake. */
const measurement = z.custom<number>((value) => typeof value === 'number', 'expected a number')
const claimSchema = z.object({ claim: z.string(), holds: z.boolean() })
const boundSchema = z.object({ claim: z.string(), measured: measurement, bound: z.number() })

export function createExpect(expectations: Expectation[]): Expect {
  const record = (claim: string, ok: boolean, detail = '') =>
    void expectations.push({ claim, ok, detail, ...(ok ? {} : placeInStack(new Error())) })

  const bounded =
    (name: string, words: string, holds: (measured: number, bound: number) => boolean, format = count): Bound =>
    (claim, measured, bound) => {
      checked(boundSchema, { claim, measured, bound }, `expect.${name}('what should hold', measured, bound)`)
      if (!Number.isFinite(measured)) return record(claim, false, 'nothing was measured')
      const ok = holds(measured, bound)
      if (ok && name === 'equal') record(claim, ok, measured === 0 ? '' : format(measured))
      else record(claim, ok, `${format(measured)}, ${words} ${format(bound)}`)
    }

  const expect = (claim: string, holds: boolean) => {
    checked(claimSchema, { claim, holds }, "expect('what should hold', true or false)")
    record(claim, holds)
  }
  return Object.assign(expect, {
    equal: bounded('equal', 'expected', (measured, bound) => measured === bound),
    atLeast: bounded('atLeast', 'at least', (measured, bound) => measured >= bound),
    atMost: bounded('atMost', 'at most', (measured, bound) => measured <= bound),
    withinMs: bounded('withinMs', 'at most', (measured, bound) => measured <= bound, duration)
  })
}
