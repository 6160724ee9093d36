import { setTimeout as sleep } from 'node:timers/promises'
import { matches, payloads } from './payloads.js'

/**
 * Keeps `inFlight` calls going for `seconds`, or until `calls` are made. A failed call ends the run, unless
 * `countFailures` is set. A wrong reply always does. `perSecond` counts each call as `itemsPerCall`.
 */
export async function drive(
  call,
  { payload, size, inFlight, seconds = Infinity, calls = Infinity, countFailures, itemsPerCall = 1 }
) {
  // Each lane has an input of its own, so that a reply given to the wrong caller is noticed.
  const inputs = Array.from({ length: inFlight }, () => payloads[payload](size))
  const latencies = []
  const failures = {}
  const start = performance.now()
  const end = start + seconds * 1000
  let left = calls

  async function lane(input) {
    while (left-- > 0) {
      const sent = performance.now()
      if (sent >= end) return
      let reply
      try {
        reply = await call(input)
      } catch (error) {
        if (!countFailures) throw error
        const code = error.code ?? error.name
        failures[code] = (failures[code] ?? 0) + 1
        continue
      } finally {
        latencies.push(performance.now() - sent)
      }
      if (!matches(reply, input)) throw new Error('a reply differs from its request')
    }
  }

  try {
    await Promise.all(inputs.map(lane))
  } finally {
    left = 0 // after an error, the other lanes must not run on into the next measurement
  }

  const perSecond = (latencies.length * itemsPerCall * 1000) / (performance.now() - start)
  return { ...ranked(latencies), perSecond, failures }
}

/** One call every `everyMs`, each timed from when it was due, so that a stall counts against all that it delays. */
export async function pace(call, { payload, size, everyMs, seconds }) {
  const input = payloads[payload](size)
  const start = performance.now()
  const timed = async (due) => {
    if (!matches(await call(input), input)) throw new Error('a reply differs from its request')
    return performance.now() - due
  }
  const calls = []
  for (let due = start; due < start + seconds * 1000; due += everyMs) {
    while (performance.now() < due) await sleep(due - performance.now())
    const calling = timed(due)
    calling.catch(() => {}) // reported below
    calls.push(calling)
  }
  return ranked(await Promise.all(calls))
}

export function ranked(latencies) {
  const sorted = Float64Array.from(latencies).toSorted()
  const rank = (share) => sorted[Math.ceil(sorted.length * share) - 1]
  return { calls: sorted.length, p50: rank(0.5), p99: rank(0.99), max: rank(1) }
}
