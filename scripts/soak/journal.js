/** A history that many processes write. Each change is on disk before its process goes on, so a SIGKILL loses none. */
import { Recorder } from '../../dist/src/testing/recorder.js'
import { note, read } from '../chaos/records.js'

/** What the test network's witnesses set in a record after they have listed it. */
const LATER_FIELDS = ['id', 'of', 'end', 'endedAt', 'isStored', 'refusal', 'updates']

/** One clock for all the processes of a machine, which never steps. */
export const machineMs = () => Number(process.hrtime.bigint()) / 1e6

const newRecorder = (now, seed) => new Recorder({ kind: 'real', clock: { now } }, { seed, record: { calls: true } })

function watchPushes(value, onChange) {
  if (!Array.isArray(value)) return value
  for (const item of value) watchPushes(item, onChange)
  const push = (item) => {
    Array.prototype.push.call(value, watchPushes(item, onChange))
    onChange()
  }
  return Object.defineProperty(value, 'push', { value: push })
}

function watch(record, onChange) {
  for (const value of Object.values(record)) watchPushes(value, onChange)
  for (const field of LATER_FIELDS) {
    let value = record[field]
    const set = (next) => {
      value = watchPushes(next, onChange)
      onChange()
    }
    Object.defineProperty(record, field, { enumerable: true, get: () => value, set })
  }
}

/** Its lists keep nothing, so that a process's memory is its node's. */
export function openJournal({ folder, origin }) {
  let now = () => 0
  const recorder = newRecorder(() => now())
  now = () => machineMs() - origin
  const writer = recorder.now.toFixed(3)
  let written = 0
  for (const list of Object.keys(recorder.history).filter((name) => Array.isArray(recorder.history[name]))) {
    const push = (record) => {
      const key = `${writer} ${written++}`
      const write = () => note(folder, 'history', { list, key, record })
      watch(record, write)
      write()
    }
    recorder.history[list] = { push }
  }
  return recorder
}

/** As `checkHistory` takes it. */
export function readHistory(folder, seed) {
  const { history } = newRecorder(() => 0, seed)
  const latest = new Map(read(folder, 'history').map((line) => [line.key, line]))
  for (const { list, record } of latest.values()) history[list].push(record)

  // A process knows neither the names of the others, nor when it died.
  const names = new Map(history.lives.map(({ id, node }) => [id, node]))
  const nameOf = (peer) => names.get(peer) ?? peer
  const sends = [...history.calls.flatMap((call) => call.sends), ...history.dispatches]
  for (const send of sends) send.to = nameOf(send.to)
  for (const handling of history.handled) handling.publisher = nameOf(handling.publisher)
  const deathAfter = (node, time) =>
    history.faults.find(({ kind, nodes, at }) => kind === 'crash' && nodes[0] === node && at >= time)?.at
  for (const life of history.lives) life.endedAt = deathAfter(life.node, life.startedAt)
  for (const task of history.tasks) task.endedAt ??= deathAfter(task.node, task.startedAt)
  for (const call of history.calls.filter(({ end }) => !end)) {
    const at = deathAfter(call.node, call.startedAt)
    if (at) call.end = { at, ok: false, code: 'NODE_DOWN', outcome: 'unknown' }
  }
  return history
}
