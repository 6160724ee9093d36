import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '../../test/helpers/real-team.js'

export const KiB = 1024
export const MiB = 1024 * KiB

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))
export const all = (count, begin) => Promise.all(times(count, begin))

export async function inTurn(count, work) {
  for (let index = 0; index < count; index++) await work(index)
}

/** Above, it rejects with this code, in words that name the limit. */
export function refused([below, above], code, message, attempt) {
  return { below, above, refusal: [code, message], attempt }
}

/** `attempt` returns how much got through: above, no more than `most`. */
export function held([below, above], most, attempt) {
  return { below, above, most, attempt }
}

/** `attempt` succeeds either way, and returns whether it got what the node does without past the limit. */
export function forgone([below, above], attempt) {
  return { below, above, attempt }
}

/** Where a count stops. That it goes no further can only be seen by waiting. */
export async function plateau(count) {
  await eventually(() => count() > 0)
  for (let last; last !== count(); await sleep(2000)) last = count()
  return count()
}

/** Provides `hold`, whose handlers wait. `release` lets them end, and returns how far `count` had got. */
export async function holding({ provider, caller }, options) {
  let resolve
  const promise = new Promise((given) => (resolve = given))
  const hold = {
    running: 0,
    async release(work, count = () => hold.running) {
      const reached = await Promise.race([plateau(count), work])
      resolve()
      await work
      return reached
    }
  }
  provider.provide('hold', options, () => (hold.running++, promise))
  await eventually(async () => (await caller.find()).some(({ name }) => name === 'hold'))
  return hold
}
