/** Nodes on virtual time, and what each of them lists. */
import assert from 'node:assert/strict'
import { createVirtualWorld } from '../../dist/src/testing/virtual-world.js'

export function createTeam(seed = 1) {
  const world = createVirtualWorld({ seed })

  /** Each provides a capability with its own name, after `revive` too. `listed` follows its events. */
  async function start(name, options = {}) {
    const listed = new Set()
    const events = []
    const observe = (event) => {
      events.push(event)
      if (event.type === 'peer.listed') listed.add(event.peer)
      if (event.type === 'peer.unlisted') listed.delete(event.peer)
    }
    const machine = await world.start(name, { ...options, observe })
    const provide = () => machine.node.provide(name, () => name)
    provide()
    return Object.assign(machine, {
      events,
      listed,
      lists: (other) => listed.has(other.node.id),
      everListed: (other) => events.some(({ type, peer }) => type === 'peer.listed' && peer === other.node.id),
      finds: async () => (await world.run(machine.node.find())).map((capability) => capability.name).toSorted(),
      async revive(how) {
        listed.clear()
        events.length = 0
        await machine.restart(how)
        provide()
      }
    })
  }

  /** Waits until each lists all the others, and nobody else. */
  function converge(machines, limitMs = 10_000) {
    const agrees = (one) =>
      one.listed.size === machines.length - 1 && machines.every((other) => other === one || one.lists(other))
    return world.run(() => machines.every(agrees), limitMs)
  }

  async function startMany(count, options) {
    const machines = []
    while (machines.length < count) machines.push(await start(`agent${world.machines.size}`, options))
    await converge(machines)
    await world.advance(10_000)
    return machines
  }

  async function assertAllFind(machines, names) {
    for (const machine of machines) assert.deepEqual(await machine.finds(), names.toSorted(), machine.name)
  }

  return { world, start, startMany, converge, assertAllFind }
}

export const namesOf = (machines) => machines.map(({ name }) => name)
