import { matches, payloads } from './payloads.js'

/**
 * Keeps `inFlight` calls going for `seconds`, or until `calls` are made. A failed call ends the run, unless
 * `countFailures` is set. A wrong reply always does.
 */
export async function drive(call, { payload, size, inFlight, seconds = Infinity, calls = Infinity, countFailures }) {
  // Each lane has an input of its own, so that a reply given to the wrong caller is noticed.
  const inputs = Array.from({ length: inFlight }, () => payloads[payload](size))
  const latencies = []
  const failures = {}
  const start = performance.now()
  const end = start + seconds * 1000
  let left = calls

  async function lane(input) {
    for (let turn = 0; left-- > 0; turn++) {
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
      if (!matches(reply, input, turn)) throw new Error('a reply differs from its request')
    }
  }

  try {
    await Promise.all(inputs.map(lane))
  } finally {
    left = 0 // after an error, the other lanes must not run on into the next measurement
  }

  const perSecond = (latencies.length * 1000) / (performance.now() - start)
  const sorted = Float64Array.from(latencies).toSorted()
  const rank = (share) => sorted[Math.ceil(sorted.length * share) - 1]
  return { calls: sorted.length, perSecond, p50: rank(0.5), p99: rank(0.99), max: rank(1), failures }
}
