// One process of a fleet: real nodes on the test network's backend, driven by messages.
import { setTimeout as sleep } from 'node:timers/promises'
import { settingsSchema } from '../../dist/src/options.js'
import { createRealBackend } from '../../dist/src/testing/real/backend.js'
import { Wires } from '../../dist/src/testing/wires.js'
import { Administrator } from '../../dist/src/trust/administrator.js'
import { revokeAgent } from '../../dist/src/trust/exclusion.js'
import { SigningKey } from '../../dist/src/trust/keys.js'

const POLL_MS = 50

const teamSeed = Buffer.from(process.argv[2], 'hex')
const backend = await createRealBackend(1, teamSeed)
const wires = new Wires()
const members = new Map()
const listings = { departures: 0, changedAt: 0 }
/** When a node shut a peer out, by the name of the one and the ID of the other. */
const bars = new Map()

function observe(name, { type, peer }) {
  if (type === 'peer.barred') bars.set(`${name} ${peer}`, Date.now())
  if (type === 'peer.unlisted') listings.departures++
  if (type === 'peer.listed' || type === 'peer.unlisted') listings.changedAt = Date.now()
}

async function sees({ node }, offers, query) {
  const seen = (await node.find())
    .filter(({ name }) => name.includes(query))
    .flatMap(({ name, providers }) => providers.map(({ id }) => `${name} ${id}`))
  return seen.length === offers.size && seen.every((offer) => offers.has(offer))
}

const providersOf = ({ providers }) => providers.map(({ id }) => id)

const running = () => [...members.values()].filter(({ node }) => node)

const commands = {
  /** Every process must know an address before any node is heard of there. */
  async prepare(name, seedAddress, roles = []) {
    const bootstrap = seedAddress ? [{ port: { address: seedAddress } }] : []
    const settings = settingsSchema.parse({})
    const machine = backend.addMachine({
      name,
      agent: name,
      roles,
      settings,
      bootstrap,
      observe: (event) => observe(name, event)
    })
    members.set(name, { machine })
    return (await machine.port).address
  },
  introduce: (name, address) => void backend.board.names.set(address, name),

  async start(name, capability) {
    const member = members.get(name)
    member.node = (await member.machine.start('same')).node
    commands.provide(name, capability)
    return member.node.id
  },
  provide(name, capability) {
    members.get(name).node.provide(capability, { description: 'Gives back its input', idempotent: true }, (x) => x)
  },
  /** Each node signs a new manifest, as it would several times in a long split. */
  renew() {
    for (const { node } of running()) node.setWeight(1 + Math.random())
  },
  /** How many of `ids` each node here lists, by its name. */
  async countListed(ids) {
    const counts = []
    for (const [name, { node }] of members) {
      // With a query, `find` would stop at 100.
      const found = (await node?.find()) ?? []
      if (node) counts.push([name, new Set(found.flatMap(providersOf).filter((id) => ids.includes(id))).size])
    }
    return counts
  },
  /** `how` is `crash` or `freeze`. */
  halt(name, how) {
    const member = members.get(name)
    member.node = undefined
    return member.machine[how]()
  },
  /** Starts a prepared node with the operator role, revokes `agent` through it, and closes it. */
  async revoke(name, agent) {
    const startedAt = Date.now()
    const { node } = await members.get(name).machine.start('same')
    const joinedAt = Date.now()
    const admin = await Administrator.through(node, { key: new SigningKey(teamSeed), date: Date.now })
    const { confirmed } = await revokeAgent(admin, agent)
    const endedAt = Date.now()
    await node.close()
    return { startedAt, joinedAt, endedAt, confirmed }
  },
  barredAt: (peer) => [...members].flatMap(([name, { node }]) => (node && bars.get(`${name} ${peer}`)) ?? []),
  fault(fault) {
    wires.apply({ nodes: [], ...fault })
    backend.rewire(wires.wireOf)
  },

  /** Whether `find(query)` came to show just these offers on every node here. It asks one node until that one does. */
  async agree(offers, query, timeoutMs) {
    const [wanted, end] = [new Set(offers), Date.now() + timeoutMs]
    for (const member of running()) {
      while (!(await sees(member, wanted, query))) {
        if (Date.now() > end) return false
        await sleep(POLL_MS)
      }
    }
    return true
  },

  totals() {
    const { user, system } = process.cpuUsage()
    const traffic = running().map(({ machine }) => machine.traffic)
    return { ...listings, cpuMs: (user + system) / 1000, rss: process.memoryUsage.rss(), traffic }
  },

  /** Starts calls at a steady rate, whatever becomes of the earlier ones. */
  async load(name, capability, { perSecond, durationMs, farIds }) {
    const { node } = members.get(name)
    const sentFar = new Set()
    const outcome = { failed: 0, slowestMs: 0, farEndings: [] }
    const stopObserving = node.observe(({ type, call, peer }) => {
      if (type === 'call.sent' && farIds.includes(peer)) sentFar.add(call)
      if (type === 'call.ended' && sentFar.has(call)) outcome.farEndings.push(Date.now())
    })
    async function callOnce() {
      const calledAt = Date.now()
      await node.call(capability, calledAt).catch(() => outcome.failed++)
      outcome.slowestMs = Math.max(outcome.slowestMs, Date.now() - calledAt)
    }
    const calls = []
    for (const startedAt = Date.now(); Date.now() < startedAt + durationMs; await sleep(5)) {
      while (calls.length < ((Date.now() - startedAt) * perSecond) / 1000) calls.push(callOnce())
    }
    await Promise.all(calls)
    stopObserving()
    return { ...outcome, calls: calls.length }
  }
}

async function end() {
  await Promise.all(Array.from(members.values(), ({ machine }) => machine.crash()))
  await backend.close()
  process.exit()
}

process.on('message', async ({ id, command, args }) => {
  const value = await commands[command](...args)
  if (process.connected) process.send({ id, value })
})
process.once('disconnect', end)
// A signal to the whole group ends the parent, and so this process by way of `end`, which removes its folder.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => {})
process.send({ id: 'ready' })
