/** What the simulated cases share. */
import { createSimulation } from '../../dist/src/testing/index.js'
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

/** The node's catalog, departed nodes included, as its disk holds it. */
export function savedCatalogOf(node) {
  const entries = diskOf(node).range({ from: '', before: '~' })
  return entries.filter(([key]) => key.includes('/catalog/')).map(([, value]) => value)
}
