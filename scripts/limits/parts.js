import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '../../test/helpers/real-team.js'

export const KiB = 1024
export const MiB = 1024 * KiB

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))
export const never = () => new Promise(() => {})
/** With the few bytes that encoding adds, just under so many MiB. */
export const nearly = (mebibytes) => new Uint8Array(mebibytes * MiB - 64)
/** Spaces follow the text, up to so many MiB. */
export const padded = (text, mebibytes) => Buffer.alloc(mebibytes * MiB, ' ').fill(text, 0, text.length)

export const refusals = { slowestMs: undefined }
const alreadyTimed = new WeakSet()

/** A refusal is timed from the start of the innermost step that it ends, so that filling up to a limit does not count. */
export async function step(work) {
  const startedAt = performance.now()
  try {
    return await work()
  } catch (error) {
    if (!alreadyTimed.has(error)) refusals.slowestMs = Math.max(refusals.slowestMs ?? 0, performance.now() - startedAt)
    alreadyTimed.add(error)
    throw error
  }
}

export const all = (count, begin) => Promise.all(times(count, (index) => step(() => begin(index))))

export async function inTurn(count, work) {
  for (let index = 0; index < count; index++) await step(() => work(index))
}

/** How many succeed, of steps that are taken `atOnce` at a time. The rest must fail in a way that `isRefusal` knows. */
export async function admitted(count, atOnce, work, isRefusal) {
  let successes = 0
  const attempt = (index) =>
    step(() => work(index)).then(
      () => successes++,
      (error) => isRefusal(error) || Promise.reject(error)
    )
  for (let first = 0; first < count; first += atOnce)
    await Promise.all(times(Math.min(atOnce, count - first), (index) => attempt(first + index)))
  return successes
}

/** For a refusal that is no `ReachError`. `code` is its status. */
export const refusalOf = (code, message) => Object.assign(new Error(message), { code })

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
  await eventually(async () => (await count()) > 0)
  for (let last; ; await sleep(2000)) {
    const reached = await count()
    if (reached === last) return reached
    last = reached
  }
}

/** Provides `hold`, whose handlers wait. `release` lets them end, and returns how far `count` had got. */
export async function holding({ provider, caller }, options, foundAs = 'hold') {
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
  await eventually(async () => (await caller.find()).some(({ name }) => name === foundAs))
  return hold
}
