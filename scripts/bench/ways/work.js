// What every provider offers and every caller does, whichever interface it uses.
import { crc32 } from 'node:zlib'
import { readChunks, writeChunks } from '../harness/chunks.js'
import { sameFromAll } from '../harness/payloads.js'

/** The chunks of one stream, or the notes or events that are sent before the caller asks whether they came. */
export const burstOf = (size) => (size > 100_000 ? 8 : 50)

const tallies = new Map()

/** Notes add to a tally, and the question takes from it. Either may come first. */
function tally(checksum, change, onEven) {
  const entry = tallies.get(checksum) ?? { count: 0 }
  tallies.set(checksum, entry)
  entry.onEven ??= onEven
  entry.count += change
  if (entry.count !== 0) return
  tallies.delete(checksum)
  entry.onEven(true)
}

export const handlers = {
  echo: (input) => input,
  stream: writeChunks,
  note: ({ text }) => tally(crc32(text), 1),
  /** Answers once that many notes with that checksum have come. */
  heard: ({ checksum, count }) => new Promise((resolve) => tally(checksum, -count, resolve))
}

/** Each way takes a name and an input, and `stream` a listener too. An interface leaves out those that it lacks. */
export function operationsOf({ call, send, notify, publish, callAll, stream }) {
  const oneWay = (tell) => async (input) => {
    const count = burstOf(input.text.length)
    for (let sent = 0; sent < count; sent++) await tell('note', input)
    return (await call('heard', { checksum: crc32(input.text), count })) && input
  }
  const fromAll = async (input) =>
    sameFromAll(
      (await callAll('echo', input)).map(({ result }) => result),
      1
    )
  const operations = {
    call: call && ((input) => call('echo', input)),
    send: send && ((input) => send('echo', input)),
    notify: notify && oneWay(notify),
    publish: publish && oneWay(publish),
    callAll: callAll && fromAll,
    stream: readChunks(
      (...rest) => stream('stream', ...rest),
      ({ text }) => burstOf(text.length)
    )
  }
  return Object.fromEntries(Object.entries(operations).filter(([, operation]) => operation))
}
