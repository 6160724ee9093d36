/** Plain files of lines. Each line is one system call, so it outlasts a SIGKILL of its writer. */
import { appendFileSync, readFileSync } from 'node:fs'
import { join } from 'node:path'

export function note(folder, file, entry) {
  appendFileSync(join(folder, file), `${JSON.stringify(entry)}\n`)
}

export function read(folder, file) {
  return readFileSync(join(folder, file), { encoding: 'utf8', flag: 'a+' })
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line))
}

/** `endings` are what the senders' nodes say at the end. */
export function tally(folder, endings) {
  const runs = new Map()
  for (const { token, capability } of read(folder, 'runs')) {
    runs.set(token, { capability, count: (runs.get(token)?.count ?? 0) + 1 })
  }
  const byId = new Map(endings.map((ending) => [ending.id, ending]))
  const sent = read(folder, 'sent').map(({ id, token }) => ({ token, ...byId.get(id) }))
  const finished = sent.filter(({ state }) => state === 'done')
  const dead = sent.filter(({ state }) => state === 'dead')
  const repeated = (name) =>
    [...runs.values()].filter(({ capability, count }) => capability === name && count > 1).length
  return {
    sent: sent.length,
    finished: finished.length,
    dead: dead.length,
    'dead with outcome unknown': dead.filter(({ outcome }) => outcome === 'unknown').length,
    'idempotent and run again': repeated('idempotent'),
    faults: {
      lost: sent.length - finished.length - dead.length,
      'run twice': repeated('once'),
      'wrong result or outcome':
        finished.filter(({ token, value }) => value !== token || !runs.has(token)).length +
        dead.filter(({ token, value, outcome }) => value !== token || (outcome === 'not-run' && runs.has(token))).length
    }
  }
}
