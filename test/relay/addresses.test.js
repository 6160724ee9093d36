import assert from 'node:assert/strict'
import { once } from 'node:events'
import fc from 'fast-check'
import { WebSocket } from 'ws'
import { addressesThrough, circuitOf, parseAddress, webSocketOf } from '../../dist/src/net/addresses.js'
import { withinRanges } from '../../dist/src/net/ranges.js'
import { portOf, RealTeam } from '../helpers/real-team.js'
import { member } from '../trust/members.js'

const [RELAY, NODE] = ['relay', 'node'].map((name) => member(name).principal.id)
const through = (place) => `${place}/p2p/${RELAY}/p2p-circuit/p2p/${NODE}`

describe('addresses of WebSockets and relays', () => {
  it('are read as people write them, and again as they are stored', () => {
    for (const [given, stored] of [
      ['ws://relay.example', '/dns/relay.example/tcp/80/ws'],
      [' wss://relay.example/\n', '/dns/relay.example/tcp/443/tls/ws'],
      ['ws://[::1]:8080', '/ip6/::1/tcp/8080/ws'],
      ['/dns4/relay.example/tcp/443/wss', '/dns4/relay.example/tcp/443/tls/ws'],
      [through('/ip4/10.0.0.1/tcp/4001'), '/ip4/10.0.0.1/tcp/4001']
    ]) {
      assert.equal(parseAddress('bootstrap', given), stored)
      assert.equal(parseAddress('bootstrap', stored), stored)
    }
  })

  it('are refused with the cause', () => {
    assert.throws(() => parseAddress('via', 'ws://relay.example/reach'), /URL with no path/)
    assert.throws(() => parseAddress('listen', 'wss://0.0.0.0:443'), /needs TLS/)
    assert.throws(() => parseAddress('announce', through('/ip4/10.0.0.1/tcp/1')), /is not host:port/)
    assert.equal(circuitOf(through(through('/ip4/10.0.0.1/tcp/1'))), undefined)
  })

  it("of a partner are held to its ranges, and keep the certificate's name", async () => {
    const resolve = async () => ['10.1.0.1']
    await assert.rejects(withinRanges([through('/ip4/10.1.0.1/tcp/1')], [], resolve), { reason: 'barred' })
    const [vetted] = await withinRanges([through('/dns/relay.example/tcp/443/tls/ws')], ['10.1.0.0/16'], resolve)
    const { url, name } = webSocketOf(circuitOf(vetted).place)
    assert.deepEqual([url, name], ['wss://10.1.0.1:443', 'relay.example'])
  })

  it('take at most half of a list, whatever relays say', () => {
    const place = fc.oneof(
      fc.string(),
      fc.ipV4().map((ip) => `/ip4/${ip}/tcp/1`),
      fc.constant(through('/ip4/10.0.0.1/tcp/1'))
    )
    const relay = fc.record({ id: fc.constant(RELAY), addresses: fc.array(place, { maxLength: 16 }) })
    const isSound = (relays) => {
      const addresses = addressesThrough(relays, NODE)
      return addresses.length <= 8 && addresses.every((address) => circuitOf(address)?.id === NODE)
    }
    fc.assert(fc.property(fc.array(relay, { maxLength: 12 }), isSound), { seed: 7 })
  })
})

describe('a WebSocket port', () => {
  let team, node
  before(async () => {
    team = new RealTeam()
    node = await team.create({ name: 'web', listen: 'ws://127.0.0.1:0' })
  })
  after(() => team.remove())

  it('says what it is for, and drops a stranger who sends too much', async () => {
    const response = await fetch(`http://127.0.0.1:${portOf(node)}/`)
    assert.deepEqual([response.status, await response.text()], [426, 'This port takes only WebSockets.\n'])
    const socket = new WebSocket(`ws://127.0.0.1:${portOf(node)}`).on('error', () => {})
    await once(socket, 'open')
    const began = performance.now()
    socket.send(Buffer.alloc(1 << 20), { fin: false })
    await new Promise((resolve) => socket.on('close', resolve))
    assert.ok(performance.now() - began < 5000, 'it was only the handshake that timed out')
  })

  it('that is taken fails the start', async () => {
    const listen = `ws://127.0.0.1:${portOf(node)}`
    await assert.rejects(team.create({ name: 'late', listen }), { code: 'INVALID_OPTION', message: /EADDRINUSE/ })
  })
})
