import assert from 'node:assert/strict'
import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { createLibp2pNetwork } from '../../dist/src/net/libp2p-network.js'
import { DAY, HOUR, MINUTE } from '../../dist/src/protocol/limits.js'
import { createGate } from '../../dist/src/trust/credentials.js'
import { startDhtTeam } from '../helpers/dht-team.js'
import { eventually, finds, LOOPBACK, portOf, RealTeam } from '../helpers/real-team.js'
import { createVirtualKit } from '../ports/kits.js'
import { member } from '../trust/members.js'

describe('the DHT, on real libp2p', () => {
  let team
  beforeEach(() => (team = new RealTeam()))
  afterEach(() => team.remove())

  it('finds a provider that the catalog lacks, and then its new address', async () => {
    const { start, seed, provider, networks } = await startDhtTeam(team)
    const silenced = { dht: true }
    const caller = await start('caller', { seed, silenced })
    await assert.rejects(caller.call('work', null, { waitForProvider: 1500 }), { code: 'NO_PROVIDER' })
    assert.ok(!(await finds(caller, 'work')))
    silenced.dht = false
    assert.equal(await caller.call('work', null, { waitForProvider: true }), 'done')

    // With its network gone first, it cannot say that it leaves.
    await networks.provider.stop()
    await provider.close()
    const moved = await start('provider', { seed })
    moved.provide('work', () => 'moved')
    await eventually(async () =>
      (await networks.caller.findPeer(moved.id)).some((at) => moved.addresses[0].startsWith(at))
    )
    // A call to a peer ID looks up no providers.
    assert.equal(await caller.call('work', null, { to: moved.id, waitForProvider: true }), 'moved')
  })

  it("still works past libp2p's expiry of addresses", async () => {
    assert.equal(await team.run(join(import.meta.dirname, 'hours-later.js')), 'done true')
  })

  describe('with its housekeeping on virtual time', () => {
    let kit
    beforeEach(() => (kit = createVirtualKit()))

    async function startNetwork(name) {
      const self = member(name)
      const gate = createGate(self, kit.clock)
      const options = { team: self.principal.team, seed: self.seed, gate, listen: [LOOPBACK], announce: [] }
      const network = createLibp2pNetwork(options, kit.clock)
      team.later(() => network.stop())
      const heard = []
      const channel = (_, inbound) => inbound.listen({ data() {}, drain() {}, closed() {} })
      await network.start({ channel, gossip: (message) => heard.push(message) > 0 })
      return Object.assign(network, { heard })
    }

    /** A way to `network` that shows whether its connection is open. */
    async function tap(network) {
      const way = { isOpen: false }
      const server = createServer((near) => {
        const far = connect(portOf({ addresses: network.addresses() }), '127.0.0.1')
        way.isOpen = true
        near.pipe(far).pipe(near)
        for (const socket of [near, far]) socket.on('error', () => {}).on('close', () => (way.isOpen = false))
      })
      await once(server.listen(0, '127.0.0.1'), 'listening')
      team.later(() => server.close())
      return Object.assign(way, { addresses: [`/ip4/127.0.0.1/tcp/${server.address().port}`] })
    }

    it('has idle connections closed, but not one with a channel, nor one with the gossip of a peer in use', async () => {
      const [ada, bo] = [await startNetwork('ada'), await startNetwork('bo')]
      const ways = [await tap(bo), await tap(bo), await tap(bo)]
      const gossipArrives = async () => {
        bo.heard.length = 0
        await eventually(() => (ada.gossip(Buffer.from(`at ${performance.now()}`)), bo.heard.length > 0))
      }
      const channels = [await ada.open(ways[0], 'link')]
      await gossipArrives()
      channels.push(await ada.open(ways[1], 'link'), await ada.open(ways[2], 'link'))
      const [first, idle, used] = channels
      first.close()
      idle.close()
      await eventually(async () => (await kit.timeline.advance(MINUTE), !ways[1].isOpen))
      await gossipArrives()
      assert.deepEqual(
        ways.map(({ isOpen }) => isOpen),
        [true, false, true]
      )
      used.close()
      await eventually(async () => (await kit.timeline.advance(MINUTE), ways.every(({ isOpen }) => !isOpen)))
    })

    it('forgets a peer after a day apart', async () => {
      const [ada, bo, cy] = [await startNetwork('ada'), await startNetwork('bo'), await startNetwork('cy')]
      const { id } = member('bo').principal
      const isKnown = async () => (await cy.findPeer(id)).length > 0
      for (const network of [bo, cy]) await network.open({ addresses: ada.addresses() }, 'link')
      await eventually(isKnown)
      await bo.stop()
      await kit.timeline.advance(4 * HOUR)
      assert.ok(await isKnown())
      await kit.timeline.advance(DAY)
      assert.ok(!(await isKnown()))
    })

    it("keeps a provider's own listing, for peers that come later, until it is no longer renewed", async () => {
      const ada = await startNetwork('ada')
      const isListed = async () => {
        let found = false
        await ada.findProviders('work', () => (found = true))
        return found
      }
      await ada.advertise('work')
      assert.ok(await isListed())
      await kit.timeline.advance(2 * HOUR)
      assert.ok(!(await isListed()))
    })
  })
})
