/** Real nodes spread over a few processes. Each provides one capability of its own, and joins through the first. */
import { fork } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { EventEmitter, once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { sum } from './report.js'

const PATIENCE_MS = 180_000
/** Longer than a silent neighbour takes to be dropped, dialled and doubted. */
const QUIET_MS = 25_000
/** Each look has every node list its whole catalog. */
const PARTING_POLL_MS = 2000

async function startWorker(teamSeed) {
  const child = fork(new URL('worker.js', import.meta.url), [teamSeed])
  const replies = new EventEmitter().setMaxListeners(0)
  const exited = once(child, 'exit')
  child.on('message', ({ id, value }) => replies.emit(id, value))
  child.on('exit', (code, signal) => {
    if (code !== 0) throw new Error(`A process of the fleet ended with ${signal ?? code}.`)
  })
  await once(replies, 'ready')
  let asked = 0
  return {
    async ask(command, ...args) {
      const id = String(++asked)
      child.send({ id, command, args })
      return (await once(replies, id))[0]
    },
    close() {
      child.disconnect()
      return exited
    }
  }
}

export class Fleet {
  /** Those that run. */
  members = []
  #added = 0
  #workers

  static async use({ processes }, work) {
    const teamSeed = randomBytes(32).toString('hex')
    const fleet = new Fleet()
    fleet.#workers = await Promise.all(Array.from({ length: processes }, () => startWorker(teamSeed)))
    try {
      await work(fleet)
    } finally {
      await Promise.all(fleet.#workers.map((worker) => worker.close()))
    }
  }

  /** Each process starts its nodes one after another. */
  async growTo(size) {
    const newcomers = []
    while (this.members.length < size) {
      const name = `node-${this.#added}`
      const worker = this.#workers[this.#added++ % this.#workers.length]
      const ask = (command, ...args) => worker.ask(command, name, ...args)
      const address = await ask('prepare', this.members[0]?.address)
      await this.askAll('introduce', name, address)
      newcomers.push({ name, address, worker, ask, provided: [`skill.${name}`] })
      this.members.push(newcomers.at(-1))
    }
    const startOn = async (worker) => {
      for (const member of newcomers) {
        if (member.worker === worker) member.id = await member.ask('start', member.provided[0])
      }
    }
    await Promise.all(this.#workers.map(startOn))
  }

  provide(member, capability) {
    member.provided.push(capability)
    return member.ask('provide', capability)
  }

  halt(member, how) {
    this.members = this.members.filter((other) => other !== member)
    return member.ask('halt', how)
  }

  /** Parts the first nodes from the last `share` of them, and returns the two sides. */
  async split({ share = 0.5, resets = false } = {}) {
    const nearCount = this.members.length - Math.ceil(this.members.length * share)
    const sides = [this.members.slice(0, nearCount), this.members.slice(nearCount)]
    await this.askAll('fault', { kind: 'partition', groups: [sides[0].map(({ name }) => name)], resets })
    return sides
  }

  /** The share of the listings across a split that have gone. */
  async partedShare(sides) {
    let listed = 0
    for (const [viewers, others] of [sides, sides.toReversed()]) {
      const counts = new Map(
        (
          await this.askAll(
            'countListed',
            others.map(({ id }) => id)
          )
        ).flat()
      )
      listed += sum(viewers.map(({ name }) => counts.get(name)))
    }
    return 1 - listed / (2 * sides[0].length * sides[1].length)
  }

  /** The time from `startedAt` until no node is seen to list any on the other side. */
  async partSince(startedAt, sides) {
    const giveUpAt = Date.now() + PATIENCE_MS
    while ((await this.partedShare(sides)) < 1) {
      if (Date.now() > giveUpAt) return Infinity
      await sleep(PARTING_POLL_MS)
    }
    return Date.now() - startedAt
  }

  heal() {
    return this.askAll('fault', { kind: 'heal' })
  }

  /** The time from `startedAt` until `find(query)` is right on every node. */
  async agreeSince(startedAt, query = '') {
    const offers = this.members.flatMap(({ id, provided }) =>
      provided.filter((name) => name.includes(query)).map((name) => `${name} ${id}`)
    )
    const agreed = await this.askAll('agree', offers, query, PATIENCE_MS)
    return agreed.every(Boolean) ? Date.now() - startedAt : Infinity
  }

  /** The time from `startedAt` to the last change in whom any node lists, once all views are right and stay so. */
  async settleSince(startedAt) {
    const giveUpAt = Date.now() + PATIENCE_MS
    while (Date.now() < giveUpAt && (await this.agreeSince(startedAt)) < Infinity) {
      const changedAt = Math.max(startedAt, (await this.totals()).changedAt)
      if (Date.now() >= changedAt + QUIET_MS) return changedAt - startedAt
      await sleep(changedAt + QUIET_MS - Date.now())
    }
    return Infinity
  }

  async totals() {
    const all = await this.askAll('totals')
    const traffic = all.flatMap((totals) => totals.traffic)
    return {
      at: Date.now(),
      changedAt: Math.max(...all.map(({ changedAt }) => changedAt)),
      departures: sum(all.map(({ departures }) => departures)),
      cpuMs: sum(all.map(({ cpuMs }) => cpuMs)),
      rss: sum(all.map(({ rss }) => rss)),
      bytes: sum(traffic.map(({ sentBytes, receivedBytes }) => sentBytes + receivedBytes)),
      dials: sum(traffic.map(({ dials }) => dials)),
      connections: traffic.map(({ connections }) => connections)
    }
  }

  askAll(...request) {
    return Promise.all(this.#workers.map((worker) => worker.ask(...request)))
  }
}
