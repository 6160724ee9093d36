import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { addPartner, createCard, createInvite, grant, removePartner, revoke } from 'agent-reach/admin'
import { circuitCarrier } from '../../dist/src/net/circuits.js'
import { Dialler } from '../../dist/src/net/dialler.js'
import { configureLibp2p } from '../../dist/src/net/libp2p-config.js'
import { createLibp2pNetwork } from '../../dist/src/net/libp2p-network.js'
import { HOP, PROTOCOLS, STOP } from '../../dist/src/net/protocols.js'
import { socketOf } from '../../dist/src/net/stream-socket.js'
import { frameMessage } from '../../dist/src/protocol/framing.js'
import { systemClock } from '../../dist/src/system.js'
import { parseInvite } from '../../dist/src/trust/invites.js'
import { openRecord, signRecord } from '../../dist/src/trust/signed-records.js'
import { Sandbox } from '../cli/sandbox.js'
import { eventually, LOOPBACK, portOf } from '../helpers/real-team.js'
import { answers, circuitsOf, freePort, HiddenTeam } from './hidden-team.js'

describe('a relay-only node between hidden nodes', () => {
  let team, globex, relay, roster, seed, billing, client, shop
  /** All that reaches the relay on any stream, after its own decryption. */
  const seen = []
  /** The credentials that it is shown, before any stream exists. */
  const greetings = []
  const saw = (text) => Buffer.concat(seen).includes(text)

  before(async () => {
    ;[team, globex] = await Promise.all([HiddenTeam.named('acme'), HiddenTeam.named('globex')])
    let network
    const listen = [LOOPBACK, `${LOOPBACK}/ws`]
    relay = await team.assemble('relay', {
      invite: parseInvite(await team.invite('relay', { relayOnly: true })),
      createNetwork: (self) => {
        const admit = (id, credential) => (greetings.push(Buffer.from(credential)), self.gate.admit(id, credential))
        const gate = Object.create(self.gate, { admit: { value: admit } })
        return (network = createLibp2pNetwork({ ...self, gate, listen, announce: [], relay: 'only' }))
      },
      onRoster: (given) => (roster = given)
    })
    network.libp2p.use((stream, connection, next) => {
      const onData = stream.onData.bind(stream)
      stream.onData = (data) => (seen.push(Buffer.from(data.subarray())), onData(data))
      next(stream, connection)
    })
    seed = `127.0.0.1:${portOf(relay)}`
    const web = `ws://127.0.0.1:${relay.addresses.find((address) => address.includes('/ws')).split('/')[4]}`
    ;[billing, client] = await Promise.all([team.hidden('billing', seed), team.hidden('client', web)])
    billing.provide('secret.echo', (input) => input)
    billing.provide('secret.who', (_, ctx) => ctx.caller.agent)
  })

  after(() => Promise.all([team.remove(), globex.remove()]))

  it('carries calls and large tasks, from a WebSocket to TCP, and sees only ciphertext', async () => {
    await eventually(() => answers(client, 'secret.who'))
    assert.equal(await client.call('secret.who'), 'client')
    const text = 'the plan is to buy low '.repeat(50_000)
    assert.equal(await (await client.send('secret.echo', text)).result(), text)
    // The tap works: it has both copies, and the names in the requests for circuits.
    assert.ok(Buffer.concat(seen).length > 2 * text.length)
    assert.ok(saw('/agent-reach/noise'))
    assert.deepEqual(['buy low', 'secret.', 'billing'].filter(saw), [])
  })

  it("lets an operator who can reach only it reach the team, and takes a hidden node's addresses as seeds", async () => {
    const sandbox = new Sandbox()
    team.later(() => sandbox.remove())
    const env = { REACH_INVITE: await team.invite('alice', { roles: ['operator'] }) }
    const { stdout, stderr } = await sandbox.runHere(['call', 'secret.who', '--bootstrap', circuitsOf(billing)[0]], {
      env
    })
    assert.equal(stdout, '"alice"\n', stderr)
    const refused = await sandbox.runHere(['ls'], { env: { REACH_INVITE: await team.invite('relay') } })
    assert.match(refused.stderr, /This invite is relay-only/)
  })

  it("is not shown the names in an invite's limits, which the far end still enforces", async () => {
    const terms = { provide: ['veiled.offer'], call: ['secret.who'] }
    const limited = await team.start('limited', { bootstrap: seed, announce: (await team.door()).address }, terms)
    limited.provide('veiled.offer', () => 1)
    assert.equal(await limited.call('secret.who'), 'limited')
    await assert.rejects(limited.call('secret.echo'), { code: 'DENIED' })
    assert.equal(await client.call('veiled.offer'), 1)
    assert.ok(greetings.some((bytes) => bytes.includes('limited')))
    assert.deepEqual(
      ['veiled.', 'secret.'].filter((name) => saw(name) || Buffer.concat(greetings).includes(name)),
      []
    )
    await limited.close()
  })

  it('has no catalog, and is in none', async () => {
    assert.deepEqual(await relay.find(), [])
    await assert.rejects(relay.call('secret.who', undefined, { waitForProvider: false }), { outcome: 'not-run' })
    const { peers } = await client.call('reach.peers')
    assert.ok(peers.some(({ id }) => id === billing.id) && !peers.some(({ id }) => id === relay.id))
  })

  it('reaches no protocol of a member, even if it misbehaves', async () => {
    const member = await team.start('open')
    const tries = async (options) => {
      const libp2p = await configureLibp2p(options, new WeakMap())
      await libp2p.start()
      team.later(() => libp2p.stop())
      const connection = await new Dialler(libp2p).dial({ addresses: member.addresses })
      const protocols = [
        PROTOCOLS.catalog,
        PROTOCOLS.link,
        '/ipfs/id/1.0.0',
        '/meshsub/1.2.0',
        `/agent-reach/${options.team}/kad/1`,
        STOP,
        HOP
      ]
      const streams = await Promise.all(protocols.map((protocol) => connection.newStream(protocol).catch(() => {})))
      // The member has dealt with them all by the time that it refuses one more.
      await assert.rejects(connection.newStream('/absent'))
      await eventually(() => !streams.at(-2) || streams.at(-2).status === 'reset')
      return protocols.filter((_, index) => streams[index] && streams[index].status !== 'reset')
    }
    const rogue = await team.rogue('rogue-relay', { relayOnly: true })
    assert.deepEqual(await tries(rogue), [])
    const sound = await team.rogue('sound')
    assert.ok((await tries(sound)).includes(PROTOCOLS.catalog))

    const manifest = {
      kind: 'manifest',
      sequence: 1,
      incarnation: 'a'.repeat(20),
      addresses: [],
      tags: {},
      weight: 1,
      offers: [],
      left: false
    }
    assert.ok(openRecord(signRecord(sound.self, manifest).bytes))
    assert.equal(openRecord(signRecord(rogue.self, manifest).bytes), undefined)
  })

  it('is closed to a stranger, by TCP and by WebSocket', async () => {
    const stranger = await globex.network(await globex.rogue('stranger'))
    for (const address of relay.addresses) {
      await assert.rejects(stranger.open({ addresses: [address] }, 'relay'), { reason: 'other-team' })
    }
    await assert.rejects(stranger.open({ id: billing.id, addresses: circuitsOf(billing) }, 'link'), {
      reason: 'silent'
    })
    assert.deepEqual(stranger.peers(), [])
  })

  it('reads no faster than the far end does', async () => {
    const [slow, fast] = await Promise.all(['slow', 'fast'].map(async (name) => team.network(await team.rogue(name))))
    let far
    await slow.libp2p.handle(STOP, (stream) => void (far = socketOf(stream)), { force: true })
    const reservation = await slow.open({ addresses: [relay.addresses[0]] }, 'relay')
    const other = await fast.open({ addresses: [relay.addresses[0]] }, 'relay')
    const address = `${relay.addresses[0]}/p2p-circuit/p2p/${slow.libp2p.peerId.toString()}`
    const near = await circuitCarrier(fast.libp2p.components).connect(address, AbortSignal.timeout(5000))
    const piece = randomBytes(64 * 1024)
    const total = 256 * piece.length
    let written = 0
    const write = () => written < total && near.write(Buffer.from(piece), () => ((written += piece.length), write()))
    write()
    // A whole round trip through the relay in which nothing more was taken.
    await eventually(async () => {
      const before = written
      await client.call('secret.who')
      return written === before
    })
    assert.ok(written < total / 2, `${written} bytes were taken`)
    let read = 0
    far.on('data', ({ length }) => (read += length))
    await eventually(() => read === total)
    for (const channel of [reservation, other]) channel.close()
  })

  it('serves a partner both ways from a card that names it, and learns nothing of what is granted', async () => {
    const ours = { home: team.home, bootstrap: seed }
    const theirs = { home: globex.home }
    const allow = ['127.0.0.1']
    const share = async (home, name, other, capability) => {
      await addPartner(name, await createCard({ home: other.home, addresses: seed }), { ...home, allow })
      await grant(name, { capabilities: [capability] }, home)
    }
    await Promise.all([share(ours, 'globex', theirs, 'secret.who'), share(theirs, 'acme', ours, 'secret.quote')])
    shop = await globex.hidden('shop', [], { via: seed, home: globex.home })
    shop.provide('secret.quote', (_, ctx) => ctx.caller.agent)
    assert.equal(await shop.call('acme/secret.who'), 'globex/shop')
    await eventually(() => answers(client, 'globex/secret.quote'))
    assert.equal(await client.call('globex/secret.quote'), 'acme/client')
    assert.deepEqual([...new Set(roster.own.all().map(({ kind }) => kind))], ['partner'])
    assert.equal(saw('secret.'), false)
  })

  it('keeps one partner from another, and drops one that is removed', async () => {
    const initech = await HiddenTeam.named('initech')
    team.later(() => initech.remove())
    const ours = { home: team.home, bootstrap: seed }
    await addPartner('initech', await createCard({ home: initech.home }), ours)
    const spy = await initech.network(await initech.rogue('spy'))
    const place = { addresses: [relay.addresses[0]] }
    let reservation
    await eventually(async () => (reservation = await spy.open(place, 'relay').catch(() => false)))
    let isReserved = true
    // So that only the removal can end it.
    const pinging = setInterval(() => reservation.send(frameMessage({ kind: 'ping' })), 500)
    team.later(() => clearInterval(pinging))
    reservation.listen({ data() {}, drain() {}, closed: () => (isReserved = false) })
    const reach = (node, id) =>
      spy.open({ id: node.id, addresses: circuitsOf(node), partner: { team: id, ranges } }, 'link')
    const ranges = ['127.0.0.1/32']
    await reach(billing, billing.team.id)
    await assert.rejects(reach(shop, shop.team.id), { reason: 'absent' })
    await assert.rejects(spy.open({ ...place, partner: { team: shop.team.id, ranges } }, 'partner'), {
      reason: 'vacant'
    })

    assert.equal(isReserved, true)
    await removePartner('initech', ours)
    await eventually(() => !isReserved)
    await assert.rejects(spy.open({ ...place, partner: { team: billing.team.id, ranges } }, 'partner'), {
      reason: 'other-team'
    })
  })

  it('cannot be given rights', async () => {
    for (const terms of [{ roles: ['operator'] }, { call: ['*'] }, { provide: ['a'] }]) {
      await assert.rejects(
        createInvite('r', { home: team.home, relayOnly: true, ...terms }),
        /relay-only invite has no roles/
      )
    }
  })
})

describe('relays that come and go', () => {
  let team
  beforeEach(async () => (team = await HiddenTeam.named('acme')))
  afterEach(() => team.remove())

  it('are reserved at within 15 s, if down at the start and after a restart', async () => {
    const seed = `127.0.0.1:${await freePort()}`
    const [billing, client] = await Promise.all([team.hidden('billing', seed), team.hidden('client', seed)])
    billing.provide('ping', () => 'pong')
    for (const _ of ['start', 'restart']) {
      assert.equal(await answers(client, 'ping', { timeoutMs: 100 }), false)
      const relay = await team.relayOnly(seed)
      const returnedAt = performance.now()
      await eventually(() => answers(client, 'ping'))
      assert.ok(performance.now() - returnedAt < 15_000)
      await relay.close()
    }
  })

  it('refuse a revoked agent, as do a node that restarted and one that was away, directly or not', async () => {
    const relay = await team.relayOnly()
    const seed = `127.0.0.1:${portOf(relay)}`
    const start = (name) => team.start(name, { bootstrap: seed })
    let [b, c] = await Promise.all(['b', 'c'].map(start))
    const x = await team.network(await team.rogue('x'))
    const through = (network, node) =>
      network.open({ id: node.id, addresses: circuitsOf(node) }, 'link', { fresh: true })
    await through(x, b)
    await c.close()
    await revoke('x', { home: team.home, bootstrap: seed })
    await eventually(() => x.peers().length === 0)
    await b.close()
    c = await start('c')
    b = await start('b')

    // A relay that admits anyone, so that it is the nodes themselves that refuse.
    const lax = await team.network(
      { ...(await team.rogue('lax', { relayOnly: true })), relay: 'only' },
      { channel: (_, channel) => channel.send(frameMessage({ kind: 'reserved', addresses: [], guests: [] })) }
    )
    for (const node of [b, c]) {
      await assert.rejects(through(x, node), { reason: 'revoked' })
      await assert.rejects(x.open({ id: node.id, addresses: node.addresses.slice(0, 1) }, 'link'), {
        reason: 'revoked'
      })
    }
    await Promise.all([b.close(), c.close()])
    const [place] = lax.addresses()
    await Promise.all(
      ['b', 'c'].map(async (name) => {
        const node = await team.start(name, { via: place })
        const addresses = [`${place}/p2p-circuit`]
        const refusals = []
        node.observe((event) => event.type === 'peer.refused' && refusals.push(event.reason))
        await assert.rejects(x.open({ id: node.id, addresses }, 'link'), { reason: 'revoked' })
        assert.deepEqual(refusals, ['revoked'])
      })
    )
  })
})

describe('a member that relays', () => {
  let team
  before(async () => (team = await HiddenTeam.named('acme')))
  after(() => team.remove())

  it('is found in the catalog, is used again after a restart, and is passed over as soon as there is a direct path', async () => {
    const seed = await team.start('seed')
    const bootstrap = seed.addresses
    const [relayDoor, door] = await Promise.all([team.door(), team.door()])
    relayDoor.port = await freePort()
    const startRelay = () =>
      team.start('relay', {
        relay: true,
        bootstrap,
        announce: relayDoor.address,
        listen: `127.0.0.1:${relayDoor.port}`
      })
    const relay = await startRelay()
    const listen = await freePort()
    const billing = await team.start('billing', { bootstrap, announce: door.address, listen: `127.0.0.1:${listen}` })
    billing.provide('echo', (input) => input)
    await eventually(() => circuitsOf(billing).length > 0)
    const load = new Uint8Array(300_000)
    const isRelayed = async (caller) => {
      const before = relayDoor.bytes
      await caller.call('echo', load)
      return relayDoor.bytes - before > load.length
    }
    // Its sweeps come fifty times as often.
    const hasty = { ...systemClock, after: (ms, action) => systemClock.after(ms === 5000 ? 100 : ms, action) }
    const announce = [`/ip4/${(await team.door()).address.replace(':', '/tcp/')}`]
    const client = await team.assemble('client', {
      seed,
      invite: parseInvite(await team.invite('client')),
      createNetwork: (self) => createLibp2pNetwork({ ...self, listen: [LOOPBACK], announce }, hasty)
    })
    await eventually(() => answers(client, 'echo'))
    assert.equal(await isRelayed(client), true)
    assert.deepEqual(await relay.call('echo', 1), 1)

    await relay.close()
    assert.equal(await answers(client, 'echo', { timeoutMs: 100 }), false)
    await startRelay()
    const returnedAt = performance.now()
    await eventually(() => answers(client, 'echo'))
    assert.ok(performance.now() - returnedAt < 15_000)

    door.port = listen
    await eventually(async () => !(await isRelayed(client)))
    assert.equal(await isRelayed(await team.hidden('newcomer', bootstrap)), false)
  })
})
