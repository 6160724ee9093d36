/** Growth within this factor counts as level. */
export const LEVEL = 1.25

/** With a `target`, the line says whether it was met, and a miss fails the run. */
export function report(what, measured, target, isMet) {
  const verdict = target === undefined ? '' : `  (target: ${target})  ${isMet ? 'met' : 'NOT MET'}`
  console.log(`${what.padEnd(62)}  ${measured}${verdict}`)
  if (target !== undefined && !isMet) process.exitCode = 1
}

export const seconds = (ms) => (ms === Infinity ? 'never' : `${(ms / 1000).toFixed(1)} s`)
export const kilobytes = (bytes) => `${(bytes / 1000).toFixed(2)} KB`
export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`

export const sum = (values) => values.reduce((total, value) => total + value, 0)
export const mean = (values) => sum(values) / values.length
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1]

export function reportTimes(what, times, limitMs) {
  const worst = Math.max(...times)
  const spread = times.length > 1 ? `, the worst of ${times.length}; median ${seconds(median(times))}` : ''
  report(what, seconds(worst) + spread, limitMs && `${limitMs / 1000} s`, worst <= limitMs)
}

/** Between two of a fleet's `totals`. */
export function reportWork(what, before, after) {
  const [cpuMs, dials, bytes] = ['cpuMs', 'dials', 'bytes'].map((count) => after[count] - before[count])
  report(`  the work of ${what}`, `${seconds(cpuMs)} of CPU, ${dials} dials, ${megabytes(bytes / 2)} sent`)
}
