/** What the simulated cases share. */
import { Catalog } from '../../dist/src/discovery/catalog.js'
import { createSimulation } from '../../dist/src/testing/index.js'
import { MemoryDisk } from '../../dist/src/testing/memory-disk.js'
import { sum } from './report.js'

export const UNRECORDED = { record: { calls: false, sampleEveryMs: false } }

export const simulate = () => createSimulation(UNRECORDED)

/** Like a member of a fleet, it provides one capability of its own. */
export function addMember(net, name, options = {}) {
  const offer = { description: 'Gives back its input', idempotent: true }
  return net.add(name, options, (node) => node.provide(`skill.${name}`, offer, (input) => input))
}

/** Of all the nodes there have been. */
export const totalOf = (net, count) => sum(net.nodes.map(({ traffic }) => count(traffic)))

export function timeToConverge(net, timeoutMs = 120_000) {
  return net.converged({ timeoutMs }).catch((error) => {
    if (error.code !== 'TIMED_OUT') throw error
    return Infinity
  })
}

export const diskOf = (node) => node.machine.virtual.disk

/** The simulator keeps the disk of a node that is down, since it might be restarted. */
export function discardDisk(node) {
  node.machine.virtual.disk = new MemoryDisk()
}

// No node shows its catalog, so each is noted as the node's parts subscribe to it.
const catalogs = new WeakMap()
const { onChange } = Catalog.prototype
Catalog.prototype.onChange = function (listener) {
  catalogs.set(this.node.clock, this)
  onChange.call(this, listener)
}

/** With the nodes that have departed. */
export const catalogOf = (node) => catalogs.get(node.machine.virtual.clock)

export function memoryInUse() {
  globalThis.gc()
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return heapUsed + arrayBuffers
}
