import assert from 'node:assert/strict'
import { withoutPeerId } from '../../dist/src/net/addresses.js'
import { SeededRandom } from '../../dist/src/testing/seeded-random.js'
import { member } from '../trust/members.js'
import { inMemory, onLibp2p } from './networks.js'

const failsAs = (reason, opening) => assert.rejects(opening, { name: 'DialError', reason })
const placeOf = (node) => ({ addresses: node.addresses.map(withoutPeerId) })

for (const [name, createKit] of Object.entries({ libp2p: onLibp2p, memory: inMemory })) {
  describe(`the Network contract: ${name}`, () => {
    let kit, ada, bo
    beforeEach(async () => {
      kit = createKit()
      ada = await kit.join('ada')
      bo = await kit.join('bo', { terms: { roles: ['reader'] } })
    })
    afterEach(() => kit.tidy())

    /** Gossip and the DHT take a moment to learn of a connection, and give no sign when they have. */
    async function repeatUntil(condition, attempt) {
      for (let tries = 0; !condition(); tries++) {
        assert.ok(tries < 400, `Still waiting for ${condition}`)
        await kit.run(Promise.resolve(attempt(tries)))
        await kit.run(new Promise((resolve) => kit.clock.after(50, resolve)))
      }
    }

    it('opens a channel between proven members, on which either may speak first', async () => {
      assert.match(bo.addresses.join(' '), new RegExp(`^/ip4/127\\.0\\.0\\.1/tcp/\\d+/p2p/${bo.id}$`))
      const [near, far] = await kit.connect(ada, bo, 'catalog')
      assert.deepEqual([near.channel.peer, far.channel.peer, far.protocol], [bo.principal, ada.principal, 'catalog'])
      far.say('hello')
      await kit.run(() => near.text() === 'hello')
      near.say('and you')
      await kit.run(() => far.text() === 'and you')
    })

    it('takes any member at an address without an id, and reuses a connection either way', async () => {
      assert.equal((await ada.open(placeOf(bo))).channel.peer.id, bo.id)
      await ada.open({ id: bo.id, addresses: [] })
      await bo.open({ id: ada.id, addresses: [] })
    })

    it('tells an absent peer from its own address, and tries every address', async () => {
      const gone = await kit.join('gone')
      await gone.network.stop()
      await failsAs('absent', ada.open(gone))
      await failsAs('absent', ada.open({ id: gone.id, addresses: [] }))
      await failsAs('absent', ada.open({ id: gone.id, ...placeOf(bo) }))
      await failsAs('self', ada.open(placeOf(ada)))
      await failsAs('self', ada.open(ada))
      await ada.open({ id: bo.id, addresses: [...placeOf(gone).addresses, ...bo.addresses] })
    })

    const strangers = [
      ['another team', 'other-team', { terms: { team: 'other' } }],
      ['an expired invite', 'expired', { terms: { expiresAt: 1 } }],
      ["another node's credential", 'invalid', { credential: member('bo').credential }],
      ['junk for a credential', 'invalid', { credential: Uint8Array.of(0xdd, 0xff, 0xff, 0xff, 0xff) }]
    ]
    for (const [what, refusal, options] of strangers) {
      it(`refuses a peer with ${what}, whichever end dials`, async () => {
        const stranger = await kit.join('stranger', options)
        await failsAs(refusal, stranger.open(ada))
        await failsAs(refusal, ada.open(stranger))
        assert.deepEqual([ada.inbound, stranger.inbound], [[], []])
        await kit.connect(bo, ada)
      })
    }

    it('pushes back on a fast writer, time after time, and keeps the bytes in order', async () => {
      const [near, far] = await kit.connect(ada, bo)
      const noise = new SeededRandom(1).bytes(70_000)
      const sent = []
      for (let round = 0; round < 2; round++) {
        do assert.ok(sent.push(noise.subarray(sent.length)) < 1000, '`send` never returned false')
        while (near.channel.send(sent.at(-1)))
        assert.equal(near.events.length, round)
        await kit.run(() => near.events.length > round)
      }
      const all = Buffer.concat(sent)
      await kit.run(() => far.receivedBytes >= all.length)
      assert.ok(far.received().equals(all))
      assert.deepEqual(near.events, ['drain', 'drain'])
    })

    it('only borrows the bytes that it sends, whether they leave at once, in part or later', async () => {
      const [near, far] = await kit.connect(ada, bo)
      const all = Buffer.from(new SeededRandom(1).bytes(1_600_000))
      const scratch = Buffer.alloc(400_000)
      for (let start = 0; start < all.length; start += scratch.length) {
        all.copy(scratch, 0, start)
        near.channel.send(scratch)
        scratch.fill(0)
      }
      await kit.run(() => far.receivedBytes >= all.length)
      assert.ok(far.received().equals(all))
    })

    for (const [what, length] of Object.entries({ 'a few bytes': 5, 'a backlog': 5_000_000 })) {
      it(`closes after ${what}, and tells only the other end`, async () => {
        const [near, far] = await kit.connect(ada, bo)
        const [otherNear, otherFar] = await kit.connect(ada, bo, 'catalog')
        near.channel.send(new Uint8Array(length))
        near.channel.close()
        far.say('too late')
        await kit.run(() => far.has('closed'))
        otherFar.say('still open')
        await kit.run(() => otherNear.text() === 'still open')
        assert.deepEqual([near.events, far.events, far.receivedBytes], [[], ['data', 'closed'], length])
      })
    }

    it('severs every channel of one connection, and spares a fresh one', async () => {
      const [severed, severedFar] = await kit.connect(ada, bo)
      const sibling = await kit.connect(ada, bo, 'catalog')
      const [fresh, freshFar] = await kit.connect(ada, bo, 'link', { fresh: true })
      severed.channel.sever()
      await kit.run(() => [severedFar, ...sibling].every((end) => end.has('closed')))
      fresh.say('alive')
      await kit.run(() => freshFar.text() === 'alive')
      assert.deepEqual([severed.events, fresh.events], [[], []])
    })

    it('delivers what was sent before it stops', async () => {
      const [near, far] = await kit.connect(ada, bo)
      near.say('bye')
      await ada.network.stop()
      await kit.run(() => far.has('closed'))
      assert.equal(far.text(), 'bye')
      await failsAs('absent', bo.open(ada))
    })

    it('passes gossip over two hops, once, and only if it is sound', async () => {
      const middle = await kit.join('middle', { isSound: (text) => !text.startsWith('unsound') })
      // It turns ada away, so that the DHT cannot make a short cut.
      const last = await kit.join('last', { shuns: 'ada' })
      await kit.connect(ada, middle)
      await kit.connect(last, middle)
      const gossip = (...texts) => texts.forEach((text) => ada.network.gossip(Buffer.from(text)))
      await repeatUntil(
        () => last.heard.length > 0,
        (tries) => gossip(`probe ${tries}`)
      )
      gossip('unsound', 'news', 'news')
      await kit.run(() => last.heard.includes('news') && middle.heard.includes('unsound'))
      gossip('end')
      await kit.run(() => last.heard.includes('end'))
      assert.deepEqual(
        last.heard.filter((text) => !text.startsWith('probe')),
        ['news', 'end']
      )
      assert.deepEqual([ada.heard, bo.heard], [[], []])
    })

    it('finds a provider and a peer through a third member', async () => {
      const provider = await kit.join('provider')
      await kit.connect(ada, bo)
      await kit.connect(provider, bo)
      const hints = []
      let addresses = []
      await repeatUntil(
        () => hints.length > 0 && addresses.length > 0,
        async () => {
          await provider.network.advertise('translate')
          await ada.network.findProviders('translate', (hint) => hints.push(hint))
          addresses = await ada.network.findPeer(provider.id)
        }
      )
      assert.deepEqual([hints[0].id, placeOf(hints[0])], [provider.id, placeOf(provider)])
      assert.deepEqual(placeOf({ addresses }), placeOf(provider))
      assert.equal((await ada.open(hints[0])).channel.peer.agent, 'provider')
      await kit.run(ada.network.findProviders('unheard of', (hint) => hints.unshift(hint.id)))
      assert.equal(hints[0].id, provider.id)
      assert.deepEqual(await kit.run(ada.network.findPeer(member('nobody').principal.id)), [])
    })

    it('ends its look-ups when it is alone', async () => {
      await kit.run(Promise.all([ada.network.advertise('a'), ada.network.findProviders('b', assert.fail)]))
      assert.deepEqual(await kit.run(ada.network.findPeer(bo.id)), [])
    })
  })
}
