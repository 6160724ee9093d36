// Paces a publisher by its slowest subscriber, the same way for every system, so that none drops an event.
// A `bus` has publish(name, value) and subscribe(name, handler).
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'

export const EVENTS_PER_BURST = 500
const PATIENCE_MS = 30_000

export function subscribeToBursts(bus) {
  const who = randomUUID()
  let events = 0
  const report = () => bus.publish('heard', { who, bursts: Math.floor(events / EVENTS_PER_BURST) })
  bus.subscribe('event', ({ text }) => {
    if (typeof text === 'string' && ++events % EVENTS_PER_BURST === 0) report()
  })
  bus.subscribe('hello', report)
}

/** Resolves with an operation that publishes one burst, and ends when every subscriber has handled all of it. */
export async function publishBursts(bus, subscribers) {
  const heard = new Map()
  const open = []
  let finished = 0
  bus.subscribe('heard', ({ who, bursts }) => {
    heard.set(who, bursts)
    for (const least = Math.min(...heard.values()); finished < least; finished++) open.shift()()
  })
  for (const end = performance.now() + PATIENCE_MS; heard.size < subscribers; await sleep(50)) {
    if (performance.now() > end) throw new Error(`only ${heard.size} of ${subscribers} subscribers answered`)
    bus.publish('hello', null)
  }
  return (input) =>
    new Promise((resolve, reject) => {
      const overdue = setTimeout(() => reject(new Error('events were dropped')), PATIENCE_MS)
      open.push(() => {
        clearTimeout(overdue)
        resolve(input)
      })
      for (let sent = 0; sent < EVENTS_PER_BURST; sent++) bus.publish('event', input)
    })
}
