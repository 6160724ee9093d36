import assert from 'node:assert/strict'
import { once } from 'node:events'
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { serveHttp } from '../../dist/node/http/server.js'
import { assertProblem, Client, eventually, Served, SETTINGS, TOKEN } from './client.js'

describe('the HTTP server', () => {
  const served = new Served()
  const settings = { ...SETTINGS, healthListen: 0, hosts: ['Billing.internal'], origins: ['https://app.example/'] }
  const bearer = (token) => ({ authorization: `Bearer ${token}` })
  const statusWith = async (headers) => (await served.get('/v1/node', headers)).status
  const postRaw = (raw, headers) => served.request('POST', '/v1/call/echo', { raw, headers })
  let inputs

  before(async () => {
    await served.start(settings)
    served.node.provide('echo', (input) => (inputs.push(input), input))
  })
  beforeEach(() => {
    inputs = []
    return served.server.reload(settings)
  })
  after(() => served.remove())

  it('listens on loopback, and runs nothing without the token', async () => {
    assert.match(served.url, /^http:\/\/127\.0\.0\.1:\d+$/)
    for (const authorization of ['', `Bearer ${TOKEN}x`, `Bearer ${TOKEN.slice(0, -1)}é`, `Basic ${TOKEN}`, TOKEN]) {
      for (const path of ['/v1/call/echo', '/no-such-route']) {
        const refused = await served.post(path, 1, { authorization })
        assertProblem(refused, 401, 'UNAUTHORIZED')
        assert.equal(refused.headers['www-authenticate'], 'Bearer')
      }
    }
    assert.deepEqual(inputs, [])
    assert.equal(await statusWith({ authorization: `bearer ${TOKEN}` }), 200)
  })

  it('refuses a Host or an Origin that it was not told of', async () => {
    for (const host of ['localhost:9', '[::1]:7780', 'billing.INTERNAL']) assert.equal(await statusWith({ host }), 200)
    for (const host of ['other.example', 'localhost.example', '127.0.0.1.example:80'])
      assertProblem(await served.post('/v1/call/echo', 1, { host }), 403, 'UNKNOWN_HOST', /http\.hosts/)
    for (const origin of [served.url, 'https://app.example']) assert.equal(await statusWith({ origin }), 200)
    for (const origin of ['null', 'http://app.example', 'http://127.0.0.1:1'])
      assertProblem(await served.post('/v1/call/echo', 1, { origin }), 403, 'UNKNOWN_ORIGIN', /http\.origins/)
    assert.deepEqual(inputs, [])
  })

  it("answers the preflight of a listed origin's page alone", async () => {
    const preflight = (origin) => served.request('OPTIONS', '/v1/call/echo', { headers: { origin, authorization: '' } })
    const { status, headers } = await preflight('https://app.example')
    assert.deepEqual([status, headers['access-control-allow-origin']], [204, 'https://app.example'])
    assert.match(headers['access-control-allow-headers'], /authorization/)
    assert.equal((await preflight('https://other.example')).headers['access-control-allow-origin'], undefined)
  })

  it('makes a private token file, and follows it as it changes', async () => {
    await served.server.reload({ ...settings, token: undefined })
    const { tokenFile } = served.server
    const first = readFileSync(tokenFile, 'utf8').trim()
    assert.deepEqual([tokenFile, statSync(tokenFile).mode & 0o777], [join(served.team.home, 'http-token'), 0o600])
    assert.deepEqual([await statusWith(bearer(first)), await statusWith(bearer(TOKEN))], [200, 401])

    const second = 'the-second-of-two-tokens'
    writeFileSync(tokenFile, `\uFEFF${first}\r\n\r\n ${second} \r\n`)
    assert.deepEqual([await statusWith(bearer(second)), await statusWith(bearer(first))], [200, 200])

    rmSync(tokenFile)
    await eventually(async () => (await statusWith(bearer(first))) === 401)
    const third = readFileSync(tokenFile, 'utf8').trim()
    assert.equal(await statusWith(bearer(third)), 200)

    writeFileSync(tokenFile, 'short')
    assert.deepEqual([await statusWith(bearer('short')), await statusWith(bearer(third))], [401, 401])
    assert.match(served.warnings.pop(), /Line 1 of .*http-token" is not a token/)
  })

  it('keeps its settings if new ones are wrong', async () => {
    const token = 'a-token-that-never-applies'
    await assert.rejects(served.server.reload({ ...settings, token, origins: ['*'] }), /expected an origin/)
    await assert.rejects(
      served.server.reload({ ...settings, token: undefined, tokenFile: served.team.home }),
      /Cannot read/
    )
    assert.deepEqual([await statusWith(), await statusWith(bearer(token))], [200, 401])
  })

  it('says so if its port is taken', async () => {
    const listen = new URL(served.url).host
    await assert.rejects(serveHttp(served.node, { ...SETTINGS, listen }), /Cannot serve HTTP at .*EADDRINUSE/)
  })

  it('names what is wrong with a path or a query', async () => {
    assertProblem(await served.get('/v1/nothing'), 404, 'NOT_FOUND', /openapi\.json/)
    assertProblem(await served.get('/v1/call/echo'), 405, 'METHOD_NOT_ALLOWED', /takes POST/)
    assertProblem(await served.post('/v1/call/%zz'), 400, 'BAD_REQUEST')
    assertProblem(await served.post('/v1/call'), 400, 'INVALID_OPTION', /name of a capability/)
    for (const [query, detail] of [
      ['timeout=5', /Did you mean "timeoutMs"/],
      ['timeoutMs=5s', /timeoutMs: .*expected number/],
      ['onProgress=1', /no query parameter "onProgress"/],
      ['to=a&to=b', /to: /],
      ['tags.a=1&tags={}', /both whole and in parts/],
      ['tags={}&tags.a=1', /both whole and in parts/],
      ['constructor=1', /no query parameter/]
    ])
      assertProblem(await served.post(`/v1/call/echo?${query}`, 1), 400, 'INVALID_OPTION', detail)
    assert.deepEqual(inputs, [])
  })

  it('carries large integers and bytes, whatever the content type', async () => {
    const raw = '{"n":-123456789012345678901234567890,"b":{"$bytes":"aGk="},"t":"说"}'
    const types = ['application/json', 'application/x-www-form-urlencoded', 'text/plain', '']
    for (const type of types) assert.equal((await postRaw(raw, { 'content-type': type })).text, raw)
    assert.equal((await postRaw(`\uFEFF${raw}\r\n`)).text, raw)
    assert.deepEqual(inputs[0], { n: -123456789012345678901234567890n, b: new Uint8Array([104, 105]), t: '说' })
    assert.equal((await postRaw('"text"')).text, '"text"')
    assert.deepEqual(
      [(await postRaw('', { 'content-type': 'application/json' })).text, inputs.at(-1)],
      ['null', undefined]
    )
  })

  it('refuses a body that is not JSON, or is too deep', async () => {
    assertProblem(await postRaw('{"a":\n  tru}'), 400, 'INVALID_JSON', /line 2, column 3/)
    assertProblem(await postRaw(Buffer.from('"caf\xe9"', 'latin1')), 400, 'INVALID_JSON', /UTF-8/)
    assertProblem(await postRaw('['.repeat(1e6)), 413, 'TOO_LARGE', /nested/)
    assertProblem(await postRaw('['.repeat(129) + ']'.repeat(129)), 413, 'TOO_LARGE', /128/)
    assertProblem(await postRaw('9'.repeat(1e6)), 413, 'TOO_LARGE', /digits/)
    assert.deepEqual(inputs, [])
  })

  it('gives a problem for headers that are wrong', async () => {
    assertProblem(await postRaw('1', { 'content-type': 'json' }), 415, 'BAD_REQUEST', /application\/json/)
    assertProblem(
      await served.request('GET', '/v1/node', { headers: { padding: 'x'.repeat(2 ** 16) }, agent: false }),
      431,
      'TOO_LARGE'
    )
  })

  it('serves with no home to keep a webhook secret in, and then refuses callbacks', async () => {
    const home = join(served.team.folder, 'a-file')
    writeFileSync(home, '')
    const server = await serveHttp(served.node, { listen: 0, token: TOKEN }, { home })
    const refused = await new Client(server.url).post(`/v1/send/echo?callback=${server.url}`)
    await server.close()
    assertProblem(refused, 400, 'INVALID_OPTION', /needs a secret.*Cannot make/)
  })

  it('refuses a body that is too large before it has come', async () => {
    const request = served.open('POST', '/v1/call/echo', { raw: '', headers: { 'content-length': 25 * 2 ** 20 } })
    assert.equal((await once(request, 'response'))[0].statusCode, 413)
    request.destroy()
  })

  it('answers probes with no token and any Host, and is not ready once it drains', async () => {
    const health = new Client(served.server.healthUrl)
    const probe = async (client, path) => {
      const { status, text } = await client.get(path, { authorization: '', host: 'pod.example' })
      return `${status} ${text}`
    }
    const both = async (path) => [await probe(served, path), await probe(health, path)]
    assert.deepEqual(await both('/readyz'), ['200 ok\n', '200 ok\n'])
    assert.equal((await health.get('/v1/node')).status, 404)
    assert.equal((await fetch(`${served.server.url}/readyz`, { method: 'HEAD' })).status, 200)
    served.server.drain()
    assert.deepEqual(await both('/readyz'), ['503 not ready\n', '503 not ready\n'])
    assert.deepEqual(await both('/healthz'), ['200 ok\n', '200 ok\n'])
    assert.equal((await postRaw('1')).text, '1')
  })
})
