/** The delivery tests' team, and the moves that tests of tasks share. */
import { unpack } from '../../dist/src/protocol/codec.js'
import { startTeam as startDeliveryTeam, times } from '../delivery/team.js'

export * from '../delivery/team.js'

/** `caller` is the sender. Handles die with their node, so these take and give ids. */
export async function startTeam(options) {
  const team = await startDeliveryTeam(options)
  const task = (id) => team.caller.node.task(id)
  const send = async (...order) => (await team.caller.node.send(...order)).id
  return Object.assign(team, {
    task,
    send: (...order) => team.run(send(...order)),
    /** In order, and all in one turn. */
    sendMany: (count, orderOf) => team.run(Promise.all(times(count, (index) => send(...orderOf(index))))),
    result: (id, limitMs) => team.run(task(id).result(), limitMs),
    results: (ids) => team.run(Promise.all(ids.map((id) => task(id).result()))),
    status: (id) => team.run(task(id).status()),
    accepted: (...ids) => team.run(Promise.all(ids.map((id) => task(id).accepted()))),
    cancel: (id) => team.run(task(id).cancel()),
    updates: (id) => team.run(updatesOf(task(id))),
    dead: (action, ...values) => team.run(team.caller.node.deadLetters[action](...values)),
    close: (machine, how) => team.run(machine.node.close(how)),
    inputs: () => team.runs.map(({ input }) => input),
    /** Gives each input back, after `ms`. */
    provideEcho: (options = {}, ms = 0, machines = team.workers) =>
      team.provide(machines, 'echo', options, async ({ input, sleep }) => {
        if (ms) await sleep(ms)
        return input
      })
  })
}

export async function updatesOf(task) {
  const seen = []
  for await (const update of task.updates({ onRestart: () => seen.push('restart') })) seen.push(update)
  return seen
}

function entriesOf({ disk, node }) {
  const prefix = `${node.team.id}/`
  return disk.range({ from: prefix, before: `${prefix}~` }).map(([key, value]) => [key.slice(prefix.length), value])
}

const TASK_FOLDERS = /^(?:task|queue|delayed|dead|child|reading|updates|inbox|key|expiry)(?=\/)/

/** The folders of the store that hold something for tasks. */
export function foldersOf(machine) {
  return [...new Set(entriesOf(machine).flatMap(([key]) => TASK_FOLDERS.exec(key) ?? []))]
}

export function ledgerOf({ disk, node }) {
  const [, , , bytes, tasks] = unpack(disk.get(`${node.team.id}/ledger`))
  return { bytes, tasks }
}

/** What the ledger should say, from the records themselves. */
export function auditOf(machine) {
  const records = entriesOf(machine)
    .filter(([key]) => /^(?:task|reading|updates|inbox|key)\//.test(key))
    .map(([, value]) => unpack(value))
  return {
    bytes: records.reduce((sum, [, bytes]) => sum + bytes, 0),
    tasks: records.filter(([, , value]) => value[1] === 'waiting').length
  }
}
