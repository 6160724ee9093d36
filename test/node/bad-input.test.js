import assert from 'node:assert/strict'
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { inspect } from 'node:util'
import fc from 'fast-check'
import { defaultListen, isTcpAddress, parseAddress } from '../../dist/src/net/addresses.js'
import { pack } from '../../dist/src/protocol/codec.js'
import { openLevelStore } from '../../dist/src/store/level-store.js'
import { RealTeam } from '../helpers/real-team.js'

describe('createNode', () => {
  let team, dir
  beforeEach(() => (dir = join((team = new RealTeam()).folder, 'data')))
  afterEach(() => team.remove())

  for (const [options, message] of [
    [{ name: undefined }, /needs a `name` or an `invite`/],
    [{ name: '../ada' }, /not a valid agent name. Use up to 64/],
    [{ boostrap: [] }, /Did you mean "bootstrap"/],
    [{ weight: 0 }, /options.weight/],
    [{ tags: { gpu: true } }, /options.tags.gpu/],
    [{ listen: 4001 }, /options.listen: expected an address/],
    [{ listen: '127.0.0.1:65536' }, /port from 0 to 65535/],
    [{ bootstrap: '127.0.0.1' }, /is not host:port, as in/],
    [{ announce: '127.0.0.1:0' }, /port from 1 to 65535/]
  ]) {
    it(`refuses ${inspect(options)} before it writes anything`, async () => {
      await assert.rejects(team.create({ name: 'ada', ...options }), { code: 'INVALID_OPTION', message })
      assert.ok(!existsSync(team.home))
    })
  }

  it('refuses a port that is in use, and frees the data folder', async () => {
    const listen = `127.0.0.1:${await team.silentPort()}`
    const refusal = { code: 'INVALID_OPTION', message: /EADDRINUSE.*Choose a free port/ }
    await assert.rejects(team.create({ name: 'ada', dir, listen }), refusal)
    await team.create({ name: 'ada', dir })
  })

  it('refuses a data folder that is in use', async () => {
    await team.create({ name: 'ada', dir })
    await assert.rejects(team.create({ name: 'ada', dir }), { code: 'STORE_LOCKED', message: /data.*`dir` of its own/ })
  })

  it('refuses a damaged data folder, even one that it chose, and starts from it once it is mended', async () => {
    const node = await team.create({ name: 'ada' })
    await node.close()
    const current = join(team.home, 'nodes', node.team.id, 'ada/1/store/CURRENT')
    const sound = readFileSync(current)
    writeFileSync(current, 'junk')
    await assert.rejects(team.create({ name: 'ada' }), { code: 'STORE_DAMAGED', message: /ada.1.*left as it was/ })
    writeFileSync(current, sound)
    assert.equal((await team.create({ name: 'ada' })).id, node.id)
  })

  for (const [what, key, value, code] of [
    ['a later version', 'header', pack({ version: 2 }), 'INCOMPATIBLE'],
    ['an unreadable header', 'header', Buffer.of(0xc1), 'STORE_DAMAGED'],
    ['no header', 'other', Buffer.of(1), 'STORE_DAMAGED']
  ]) {
    it(`refuses a data folder with ${what}, and leaves its records as they were`, async () => {
      const before = await openLevelStore(join(dir, 'store'))
      await before.write([[key, value]], { sync: true })
      await before.close()
      await assert.rejects(team.create({ name: 'ada', dir }), { code, message: /data folder/ })
      const after = await openLevelStore(join(dir, 'store'))
      team.later(() => after.close())
      assert.deepEqual(await after.range({ from: '', before: '~' }), [[key, value]])
    })
  }

  it('refuses a damaged team file without quoting or replacing it', async () => {
    await team.create({ name: 'ada' })
    const file = join(team.home, 'teams', readdirSync(join(team.home, 'teams'))[0])
    writeFileSync(file, '{ "seed": secret')
    await assert.rejects(team.create({ name: 'ada' }), {
      code: 'STORE_DAMAGED',
      message: /^(?!.*secret).*personal.json/
    })
    assert.equal(readFileSync(file, 'utf8'), '{ "seed": secret')
  })
})

describe('addresses', () => {
  it('are host:port or a multiaddr', () => {
    const parsed = [' 10.0.0.1:1 ', '[::1]:2', 'seed.example:3', '/dns4/seed.example/tcp/4']
    assert.deepEqual(
      parsed.map((text) => parseAddress('bootstrap', text)),
      ['/ip4/10.0.0.1/tcp/1', '/ip6/::1/tcp/2', '/dns/seed.example/tcp/3', '/dns4/seed.example/tcp/4']
    )
  })

  it('are refused with the fault', () => {
    assert.throws(() => parseAddress('bootstrap', '0.0.0.0:1'), /cannot be dialled/)
    assert.throws(() => parseAddress('bootstrap', '10.0.0.256:1'), /valid IP address/)
    assert.throws(() => parseAddress('bootstrap', '/ip4/127.0.0.1/tcp/1/p2p/x'), /not a peer ID/)
    assert.throws(() => parseAddress('listen', 'seed.example:1'), /Give a name as `announce`/)
  })

  it('are either usable or refused as an option, whatever the text', () => {
    const host = fc.oneof(
      fc.string(),
      fc.ipV4(),
      fc.ipV6(),
      fc.ipV6().map((ip) => `${ip}%eth0`)
    )
    const text = fc
      .tuple(fc.constantFrom('ip4', 'ip6', 'dns'), host, fc.nat(70_000))
      .chain(([family, at, port]) =>
        fc.constantFrom(`${at}:${port}`, `[${at}]:${port}`, `/${family}/${at}/tcp/${port}`)
      )
    const isHandled = (address) => {
      try {
        return isTcpAddress(parseAddress('bootstrap', address))
      } catch (error) {
        return error.code === 'INVALID_OPTION'
      }
    }
    fc.assert(fc.property(text, isHandled), { seed: 1, numRuns: 1000 })
  })

  it('default to loopback, unless a bootstrap peer is elsewhere', () => {
    const near = ['/ip4/127.0.0.2/tcp/1', '/ip6/::1/tcp/1', '/dns4/localhost/tcp/1']
    for (const seeds of [[], near]) assert.deepEqual(defaultListen(seeds), ['/ip4/127.0.0.1/tcp/0'])
    assert.deepEqual(defaultListen([...near, '/dns/localhost.example/tcp/1']), ['/ip4/0.0.0.0/tcp/0'])
    assert.deepEqual(defaultListen(['/ip6/2001:db8::1/tcp/1']), ['/ip4/0.0.0.0/tcp/0', '/ip6/::/tcp/0'])
  })
})
