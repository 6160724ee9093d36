/** Two teams in two homes, on libp2p, set up by the commands in the docs. */
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { addPartner, createCard, createInvite } from 'agent-reach/admin'
import { Dialler } from '../../dist/src/net/dialler.js'
import { configureLibp2p } from '../../dist/src/net/libp2p-config.js'
import { createLibp2pNetwork } from '../../dist/src/net/libp2p-network.js'
import { systemClock } from '../../dist/src/system.js'
import { createGate, createIdentity } from '../../dist/src/trust/credentials.js'
import { parseInvite } from '../../dist/src/trust/invites.js'
import { Sandbox } from '../cli/sandbox.js'
import { eventually, LOOPBACK, portOf, RealTeam } from '../helpers/real-team.js'

describe('two real teams', () => {
  let sandbox, real, billing
  const events = []
  const homeOf = (team) => join(sandbox.folder, team)
  const run = (team, line) => sandbox.runHere(line.split(' '), { env: { REACH_HOME: homeOf(team) } })

  async function reach(team, line) {
    const { code, stdout, stderr } = await run(team, line)
    assert.equal(code, 0, stderr)
    return stdout
  }

  /** What a member of Globex that trusts anyone gives to a network. */
  async function globexMember(fill) {
    const seed = new Uint8Array(32).fill(fill)
    const self = createIdentity(parseInvite(await createInvite('rogue', { home: homeOf('globex') })), seed)
    const gate = createGate(self, systemClock, undefined, (other) => other)
    return { team: self.principal.team, seed, gate, listen: [LOOPBACK], announce: [] }
  }

  before(async () => {
    sandbox = new Sandbox()
    real = new RealTeam()
    for (const team of ['acme', 'globex']) await reach(team, `init ${team}`)
    billing = await real.create({ name: 'billing', home: homeOf('acme') })
    for (const name of ['verify', 'build', 'lookup', 'payroll']) billing.provide(name, (_, ctx) => ctx.caller.agent)
    billing.observe((event) => events.push(event))
    sandbox.write('acme.card', await reach('acme', `federate card --address 127.0.0.1:${portOf(billing)}`))
    await reach('acme', `federate add globex ${(await reach('globex', 'federate card')).trim()}`)
  })

  after(async () => {
    await real.remove()
    await sandbox.remove()
  })

  it('share three capabilities, and nothing else', async () => {
    const refused = await run('globex', 'federate add acme acme.card')
    assert.deepEqual([refused.code, /--allow 127\.0\.0\.1\/32/.test(refused.stderr)], [2, true])
    await reach('globex', 'federate add acme acme.card --allow 127.0.0.1')
    assert.match(await reach('acme', 'federate grant globex verify build lookup'), /Confirmed by 1 of 1/)
    assert.match((await run('globex', 'call verify')).stderr, /call "acme\/verify"/)
    const checked = await reach('globex', 'doctor acme/verify 7')
    assert.match(checked, /partners +"acme" is in touch.* 3 names[^]*call +"acme\/verify" is granted.* nor the input/)
    assert.match(await reach('acme', 'doctor'), /ok +partners +"globex" has no address/)
    const listed = JSON.parse(await reach('globex', 'ls --json')).map(({ name }) => name)
    assert.deepEqual(listed, ['acme/build', 'acme/lookup', 'acme/verify'])
    assert.equal(await reach('globex', 'call acme/verify'), '"globex/reach-cli"\n')
    assert.match((await run('globex', 'call acme/payroll')).stderr, /DENIED/)
    assert.match(
      (await run('acme', 'federate withdraw globex lokup')).stderr,
      /nothing was withdrawn. Nearest: "lookup"/
    )
    await reach('acme', 'federate withdraw globex lookup')
    assert.match(await reach('globex', 'federate list'), /^acme is in touch[^]*granted by it +build, verify\n/)
  })

  it('carry a streamed task, a cancellation and an event', async () => {
    await reach('acme', 'federate grant globex draft --event paid')
    let signal
    billing.provide('draft', async (words, ctx) => {
      ;({ signal } = ctx)
      for (const word of words) await ctx.progress(word)
      return words.length > 1 ? words.length : once(signal, 'abort')
    })
    const shop = await real.create({ name: 'shop', home: homeOf('globex') })
    const task = await shop.send('acme/draft', ['to', 'be'])
    assert.deepEqual([await collect(task.updates()), await task.result()], [['to', 'be'], 2])

    const endless = await shop.send('acme/draft', ['or'])
    await endless.updates()[Symbol.asyncIterator]().next()
    await endless.cancel()
    await eventually(() => signal.aborted)

    const heard = new Set()
    for (const event of ['unshared', 'paid']) shop.subscribe(`acme/${event}`, () => void heard.add(event))
    await eventually(() => (billing.publish('unshared', 1), billing.publish('paid', 1), heard.size > 0))
    assert.deepEqual([...heard], ['paid'])
    await shop.close()
  })

  it('run no protocol of libp2p or of the team with each other', async () => {
    const libp2p = await configureLibp2p(await globexMember(1), new WeakMap())
    real.later(() => libp2p.stop())
    const opened = []
    libp2p.use(
      (stream, connection, next) => (
        stream.direction === 'inbound' && opened.push(stream.protocol),
        next(stream, connection)
      )
    )
    await libp2p.start()
    const connection = await new Dialler(libp2p).dial({ id: billing.id, addresses: billing.addresses })
    const closed = [
      '/ipfs/id/1.0.0',
      '/ipfs/ping/1.0.0',
      '/meshsub/1.2.0',
      `/agent-reach/${billing.team.id}/kad/1`,
      '/agent-reach/catalog/1'
    ]
    for (const protocol of closed) {
      const chunks = await connection
        .newStream(protocol)
        .then(collect)
        .catch(() => [])
      assert.deepEqual(chunks, [], protocol)
    }
    const refusals = () => events.filter(({ reason }) => reason === 'protocol').map(({ protocol }) => protocol)
    await eventually(() => refusals().length === closed.length)
    assert.deepEqual([refusals(), opened, connection.status], [closed, [], 'open'])
  })

  it("keep the ungranted names in an invite's limits out of the handshake, whichever side dials", async () => {
    const limits = { provide: ['verify', 'secret-payroll'], call: ['build', 'globex/stock'], instances: 1 }
    const invite = await createInvite('limited', { home: homeOf('acme'), ...limits })
    const member = await globexMember(3)
    const shown = []
    const admit = (id, credential) => {
      const principal = member.gate.admit(id, credential)
      if (principal.agent === 'limited') shown.push([Buffer.from(credential).includes('secret'), principal.limits])
      return principal
    }
    const network = createLibp2pNetwork({ ...member, gate: { ...member.gate, admit } })
    real.later(() => network.stop())
    await network.start({ channel() {}, gossip: () => false })
    const limited = await real.create({ invite, home: homeOf('acme') })
    assert.equal(await limited.call('build'), 'limited')
    await assert.rejects(limited.call('payroll'), { code: 'DENIED' })

    const partner = { team: billing.team.id, ranges: ['127.0.0.1/32'] }
    await network.open({ addresses: limited.addresses, partner }, 'link')
    const card = await createCard({ home: homeOf('globex'), addresses: network.addresses()[0] })
    await addPartner('globex', card, { home: homeOf('acme'), allow: partner.ranges })
    await eventually(() => (network.hangUp(), limited.find(), shown.length >= 3))
    const [sealed, opened] = [
      { provide: [], call: [] },
      { provide: ['verify'], call: ['globex/stock'] }
    ]
    assert.deepEqual(
      shown.slice(0, 3),
      [opened, sealed, opened].map((each) => [false, { ...each, instances: 1 }])
    )
  })

  it('open no socket to a loopback address or name outside the accepted ranges', async () => {
    let connections = 0
    const server = createServer((socket) => (connections++, socket.destroy()))
    await once(server.listen(0, '127.0.0.1'), 'listening')
    real.later(() => server.close())
    const network = createLibp2pNetwork(await globexMember(2))
    real.later(() => network.stop())
    await network.start({ channel() {}, gossip: () => false })
    const dial = (host, ranges) =>
      network.open(
        { addresses: [`${host}/tcp/${server.address().port}`], partner: { team: billing.team.id, ranges } },
        'link'
      )
    for (const host of ['/ip4/127.0.0.1', '/dns4/localhost', '/ip6/::ffff:127.0.0.1'])
      await assert.rejects(dial(host, ['127.0.0.2/32']), { reason: 'barred' })
    assert.equal(connections, 0)
    await assert.rejects(dial('/dns4/localhost', ['127.0.0.1/32']), { reason: 'absent' })
    assert.equal(connections, 1)
  })
})

async function collect(stream) {
  const chunks = []
  for await (const chunk of stream) chunks.push(chunk)
  return chunks
}
