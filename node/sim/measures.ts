/** What happened in a stretch of time. A call belongs to the stretch in which it began. */
import type { CallRecord, History, ViewSample } from 'agent-reach/testing'

export interface Stretch {
  from: number
  to: number
  /** Calls that the scenario made itself. Nested ones and notifications are left out. */
  calls: number
  ok: number
  failed: number
  /** By code, the commonest first. */
  failures: Array<{ code: string; count: number }>
  /** Of the calls that ended, failures too. */
  latencyMs?: { median: number; slowest: number }
  /** Of handlers, for nested calls too. */
  runs: number
  views?: Views
}

export interface Views {
  /** The lowest that any sample showed. */
  accuracy: number
  agreeing: number
  /** When they came to agree for the rest of the stretch. Unset if they did not. */
  agreedAt?: number | undefined
}

/** `starts` rise. Whatever came before the first goes with it. */
function splitAt<Item>(starts: readonly number[], items: readonly Item[], timeOf: (item: Item) => number): Item[][] {
  const parts = starts.map((): Item[] => [])
  let index = 0
  for (const item of items.toSorted((a, b) => timeOf(a) - timeOf(b))) {
    while (timeOf(item) >= (starts[index + 1] ?? Infinity)) index++
    parts[index]?.push(item)
  }
  return parts
}

function measureCalls(calls: CallRecord[]) {
  const latencies = calls.flatMap(({ startedAt, end }) => (end ? end.at - startedAt : [])).toSorted((a, b) => a - b)
  const codes = new Map<string, number>()
  for (const { end } of calls) if (end && !end.ok) codes.set(end.code, (codes.get(end.code) ?? 0) + 1)
  const ok = calls.filter(({ end }) => end?.ok).length
  return {
    calls: calls.length,
    ok,
    failed: latencies.length - ok,
    failures: Array.from(codes, ([code, count]) => ({ code, count })).toSorted((a, b) => b.count - a.count),
    ...(latencies.length > 0 && {
      latencyMs: { median: latencies[(latencies.length - 1) >> 1]!, slowest: latencies.at(-1)! }
    })
  }
}

function measureViews(samples: ViewSample[]): Views {
  return {
    accuracy: samples.reduce((least, { accuracy }) => Math.min(least, accuracy), 1),
    agreeing: samples.reduce((least, { agreeing, asked }) => Math.min(least, agreeing / asked), 1),
    agreedAt: samples[samples.findLastIndex(({ agreeing, asked }) => agreeing < asked) + 1]?.at
  }
}

export function measure(history: History, starts: readonly number[], endedAt: number): Stretch[] {
  const ownCalls = history.calls.filter(({ oneWay, parent }) => !oneWay && parent === undefined)
  const calls = splitAt(starts, ownCalls, ({ startedAt }) => startedAt)
  const runs = splitAt(starts, history.runs, ({ startedAt }) => startedAt)
  const answered = history.samples.filter(({ asked }) => asked > 0)
  const samples = splitAt(starts, answered, ({ at }) => at)
  return starts.map((from, index) => ({
    from,
    to: starts[index + 1] ?? endedAt,
    ...measureCalls(calls[index]!),
    runs: runs[index]!.length,
    ...(samples[index]!.length > 0 && { views: measureViews(samples[index]!) })
  }))
}
