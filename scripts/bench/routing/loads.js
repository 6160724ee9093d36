// The loads of the routing cases. Each takes the callers' call functions, and runs in the callers' process.
import { setTimeout as sleep } from 'node:timers/promises'
import { SeededRandom } from '../../../dist/src/testing/seeded-random.js'
import { ranked } from '../harness/drive.js'

/** How long after the last arrival a call is still waited for. */
const STRAGGLERS_MS = 1500

async function checked(call, input) {
  if ((await call(input)) !== input) throw new Error('a reply differs from its request')
}

/**
 * Poisson arrivals, the same for every system, each timed from when it was due. A call that is still open at the end
 * counts with its age, so a rank that such calls decide is a lower bound.
 */
async function arrivals(callers, { perSecond, warmSeconds, seconds }) {
  const random = new SeededRandom(1)
  const start = performance.now()
  const countsFrom = start + warmSeconds * 1000
  const calls = []
  let failure
  for (
    let due = start;
    due < countsFrom + seconds * 1000;
    due -= (Math.log(1 - random.fraction()) * 1000) / perSecond
  ) {
    while (performance.now() < due) await sleep(due - performance.now())
    const call = { due }
    call.ending = checked(callers[Math.floor(random.fraction() * callers.length)], due).then(
      () => (call.endedAt = performance.now()),
      (error) => (failure ??= error)
    )
    calls.push(call)
  }
  await Promise.race([Promise.all(calls.map(({ ending }) => ending)), sleep(STRAGGLERS_MS)])
  if (failure) throw failure
  const counted = calls.filter(({ due }) => due >= countsFrom)
  const now = performance.now()
  return {
    ...ranked(counted.map(({ due, endedAt = now }) => endedAt - due)),
    unanswered: counted.filter(({ endedAt }) => endedAt === undefined).length
  }
}

/** Keeps `inFlight` calls going until `stop`. */
function keepBusy(callers, inFlight) {
  const tally = { answered: 0, failures: {}, slowestMs: 0 }
  let isStopped = false
  let serial = 0
  async function lane(call) {
    while (!isStopped) {
      const sent = performance.now()
      await checked(call, ++serial).then(
        () => tally.answered++,
        ({ code = 'WRONG_REPLY' }) => (tally.failures[code] = (tally.failures[code] ?? 0) + 1)
      )
      tally.slowestMs = Math.max(tally.slowestMs, performance.now() - sent)
    }
  }
  const lanes = Array.from({ length: inFlight }, (_, index) => lane(callers[index % callers.length]))
  return {
    tally,
    stop() {
      isStopped = true
      return Promise.all(lanes)
    }
  }
}

/** Each caller makes `calls`: one after another, or one `everyMs` without waiting. */
async function persist(callers, { calls, everyMs }) {
  const outcomes = []
  async function lane(call) {
    for (let turn = 0; turn < calls; turn++) {
      const outcome = Promise.allSettled([checked(call, turn)])
      outcomes.push(outcome)
      await (everyMs ? sleep(everyMs) : outcome)
    }
  }
  await Promise.all(callers.map(lane))
  const ended = (await Promise.all(outcomes)).flat()
  return { calls: ended.length, failed: ended.filter(({ status }) => status === 'rejected').length }
}

/** What a callers' process answers to. */
export function loadsOn(callers) {
  let busy
  return {
    arrivals: (load) => arrivals(callers, load),
    persist: (load) => persist(callers, load),
    begin: ({ inFlight }) => void (busy = keepBusy(callers, inFlight)),
    tally: () => ({ ...busy.tally, at: performance.now() }),
    end: () => busy.stop().then(() => busy.tally)
  }
}
