import { addPartner, createCard } from 'agent-reach/admin'
import { circuitCarrier } from '../../dist/src/net/circuits.js'
import { STOP } from '../../dist/src/net/protocols.js'
import { socketOf } from '../../dist/src/net/stream-socket.js'
import { tap } from '../../test/federation/teams.js'
import { eventually } from '../../test/helpers/real-team.js'
import { HiddenTeam } from '../../test/relay/hidden-team.js'
import { admitted, all, held, inTurn, refused, step } from './parts.js'

/** The most that a relay keeps for one node. */
const RESERVATIONS_EACH = 4
const PING_MS = 3000

/** A bare network, which keeps to no limit of its own. */
async function guestOf(side, { addresses }) {
  const network = await side.network(await side.rogue('guest'))
  const { libp2p } = network
  await libp2p.handle(STOP, (stream) => void socketOf(stream).resume(), { force: true, maxInboundStreams: Infinity })
  return {
    address: `${addresses[0]}/p2p-circuit/p2p/${libp2p.peerId.toString()}`,
    dial: ({ address }) => circuitCarrier(libp2p.components).connect(address, new AbortController().signal),
    async reserve() {
      const line = tap(await network.open({ addresses }, 'relay'))
      const ping = () => line.isClosed || line.say({ kind: 'ping' })
      ping()
      setInterval(ping, PING_MS)
      await eventually(() => line.isClosed || line.messages.some(({ kind }) => kind === 'reserved'))
      if (line.isClosed) throw Object.assign(new Error('The relay closed the channel.'), line.messages.at(-1))
    }
  }
}

/** Gives a way to make guests of the relay's `own` team, or of its `partner`. */
async function startRelay({ team }) {
  const [relay, partner] = await Promise.all([team.relayOnly(), HiddenTeam.named('globex')])
  await addPartner('globex', await createCard({ home: partner.home }), { home: team.home, bootstrap: relay.addresses })
  return async (count, side) => {
    const guests = []
    await inTurn(count, async () => guests.push(await guestOf({ own: team, partner }[side], relay)))
    return guests
  }
}

const reservations = (side, most) => async (size, nodes) => {
  const guests = await (await startRelay(nodes))(size / RESERVATIONS_EACH, side)
  const reserve = (index) => guests[index % guests.length].reserve()
  return admitted(size, 16, reserve, ({ kind, limit }) => kind === 'full' && limit === most)
}

/** From so many guests of one side, to so many of the relay's team. Each refusal must name the `limit`. */
const circuits = (side, callerCount, calleeCount, limit) => async (size, nodes) => {
  const makeGuests = await startRelay(nodes)
  const [callers, callees] = [await makeGuests(callerCount, side), await makeGuests(calleeCount, 'own')]
  await all(callerCount + calleeCount, (index) => [...callers, ...callees][index].reserve())
  const dial = (index) => callers[index % callerCount].dial(callees[index % calleeCount])
  return admitted(size, 32, dial, ({ reason }) => reason === limit)
}

export const relayTrials = {
  'relays: named in `via`': refused([4, 8], 'INVALID_OPTION', /via.*4\b/, async (size, { team }) => {
    const relays = await all(size, () => team.create({ name: 'relay', relay: true }))
    const hidden = await step(() => team.create({ name: 'hidden', via: relays.map(({ addresses }) => addresses[0]) }))
    await eventually(() => hidden.addresses.filter((address) => address.includes('/p2p-circuit')).length === size)
  }),
  'relays: reservations of the team': held([2048, 2560], 2048, reservations('own', 2048)),
  'relays: reservations of a partner': held([256, 512], 256, reservations('partner', 256)),
  'relays: circuits of the team': held([8192, 12_288], 8192, circuits('own', 32, 32, 'team-full')),
  'relays: circuits of a partner': held([1024, 4096], 1024, circuits('partner', 16, 16, 'partner-full')),
  'relays: circuits from one node': held([512, 2048], 512, circuits('own', 1, 8, 'node-full')),
  'relays: circuits to one node': held([512, 2048], 512, circuits('own', 8, 1, 'node-full')),
  "relays: a partner's circuits to one node": held([256, 1024], 256, circuits('partner', 4, 1, 'share-full'))
}
