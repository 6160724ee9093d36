import assert from 'node:assert/strict'
import { addressesThrough } from '../../dist/src/net/addresses.js'
import { frameMessage } from '../../dist/src/protocol/framing.js'
import { SECOND } from '../../dist/src/protocol/limits.js'
import { DialError } from '../../dist/src/protocol/ports.js'
import { silence } from '../helpers/silence.js'
import { createTeam } from '../helpers/virtual-team.js'
import { member } from '../trust/members.js'
import { circuitsOf } from './hidden-team.js'

const SIZE = 30
const RELAY_PORT = 5999

/** The simulator has no relays, so this stands in for a relay-only seed that takes reservations while it `isUp`. */
function withRelay(relay) {
  const peer = { ...member('relay').principal, limits: { relayOnly: true } }
  function reservation() {
    let listener
    const answer = () => listener.data(frameMessage({ kind: 'reserved', addresses: [], guests: [] }))
    const send = () => (queueMicrotask(answer), true)
    return { peer: { ...peer, team: 'any' }, listen: (given) => (listener = given), send, close() {}, sever() {} }
  }
  return (network) => {
    let listener
    let relayed = []
    return {
      ...silence({})(network),
      start: (given) => network.start((listener = given)),
      addresses: () => [...network.addresses(), ...relayed],
      useRelays(relays) {
        const before = relayed.join()
        relayed = addressesThrough(relays, network.addresses()[0].split('/').at(-1))
        return relayed.join() !== before
      },
      async open(target, protocol, options) {
        const [address] = target.addresses
        if (!address?.endsWith(`/${RELAY_PORT}`)) return network.open(target, protocol, options)
        relay.dials++
        if (!relay.isUp) throw new DialError('absent')
        if (protocol === 'relay') return reservation()
        await listener.seedRelays(address)
        throw new DialError('vacant')
      }
    }
  }
}

describe('a large team that has never met its relay-only seed', () => {
  it('leaves the redialling to a few, and reserves within 15 s of its return', async () => {
    const { world, start } = createTeam()
    const relay = { isUp: false, dials: 0 }
    const machines = [await start('seed')]
    while (machines.length <= SIZE) {
      const options = { seeds: [4001, RELAY_PORT], wrapNetwork: withRelay(relay) }
      machines.push(await start(`agent${machines.length}`, options))
    }
    await world.advance(3 * SECOND)
    relay.dials = 0
    await world.advance(9 * SECOND)
    assert.ok(relay.dials > 0 && relay.dials < 2 * SIZE, `${relay.dials} dials`)

    relay.isUp = true
    await world.run(() => machines.slice(1).every(({ node }) => circuitsOf(node).length > 0), 15 * SECOND)
  })
})
