import { createNetworkOn } from '../../dist/src/testing/network.js'
import { Simulator } from '../../dist/src/testing/simulation.js'

export const rulesOf = (violations) => [...new Set(violations.map(({ rule }) => rule))].toSorted()
export const isKeyRecord = (key) => key.includes('/key/')

/** A simulation in which every node's store has some of its methods replaced. */
export function sabotaged(replace, options = { seed: 1 }) {
  const wrapStore = (store) => ({
    get: (key) => store.get(key),
    write: (changes, how) => store.write(changes, how),
    range: (bounds) => store.range(bounds),
    close: () => store.close(),
    ...replace(store)
  })
  return createNetworkOn(new Simulator(options.seed, { wrapStore }), options)
}

export const sound = () => ({})
export const withoutSyncOf = (isSkipped) => (store) => ({
  write: (changes, { sync }) => store.write(changes, { sync: sync && !changes.some(isSkipped) })
})
