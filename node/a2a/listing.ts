/** One page of a capability's tasks, the latest to change first. It reads no record that it neither shows nor counts. */
import { placeOf, type Entry } from './register.ts'
import { unlessForgotten, type Tracker } from './tracker.ts'
import { isTerminal, TERMINAL } from './wire.ts'

export interface Query {
  contextId?: string | undefined
  status?: string | undefined
  pageSize: number
  pageToken?: string | undefined
  statusTimestampAfter?: string | undefined
}

const idAt = (place: string) => place.slice(place.indexOf('.') + 1)

export async function pageOf(tracker: Tracker, capability: string, query: Query) {
  const { register } = tracker
  const { contextId, status, pageSize, pageToken = '', statusTimestampAfter } = query
  const since = statusTimestampAfter === undefined ? undefined : Date.parse(statusTimestampAfter)
  const fits = (entry: Entry) =>
    (contextId ?? entry.contextId) === entry.contextId &&
    (status ?? entry.state) === entry.state &&
    entry.updatedAt >= (since ?? 0)
  // No event marks the start of work.
  if (status !== undefined && !isTerminal(status))
    for (const tracked of tracker.unfinishedOf(capability)) await tracked.state().catch(unlessForgotten)

  const states = TERMINAL.filter((state) => (status ?? state) === state)
  const unfinished = tracker.unfinishedOf(capability).map(({ entry }) => entry)
  const places = unfinished.filter(fits).map(placeOf)
  const isCounted = contextId === undefined && since === undefined
  const count = states.reduce((sum, state) => sum + register.countOf(capability, state), places.length)
  // One of these may end, and be on the disk too, before that has been read.
  const known = new Set(unfinished.map(({ id }) => id))
  if (contextId === undefined) {
    for (const state of states) {
      let taken = 0
      for await (const place of register.endedAs(capability, state, { after: isCounted ? pageToken : '', since })) {
        if (known.has(idAt(place))) continue
        places.push(place)
        if (isCounted && ++taken > pageSize) break
      }
    }
  } else {
    for await (const id of register.idsIn(capability, contextId)) {
      const entry = known.has(id) ? undefined : await register.entry(capability, id)
      if (entry && fits(entry)) places.push(placeOf(entry))
    }
  }
  const rest = places.filter((place) => place > pageToken).toSorted()
  return {
    ids: rest.slice(0, pageSize).map(idAt),
    totalSize: isCounted ? count : places.length,
    nextPageToken: rest.length > pageSize ? rest[pageSize - 1]! : ''
  }
}
