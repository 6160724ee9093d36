import assert from 'node:assert/strict'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { Sandbox } from '../cli/sandbox.js'
import { RealTeam } from '../helpers/real-team.js'

const TOKEN = 'a-token-of-some-length'
const [TRACE, PARENT] = ['4bf92f3577b34da6a3ce929d0e0e4736', '00f067aa0ba902b7']

describe('OpenTelemetry', () => {
  it("joins the application's own spans, through a call and a task", async () => {
    const team = new RealTeam()
    const output = await team.run(join(import.meta.dirname, 'otel-app.js')).finally(() => team.remove())
    const { joined, failed, said } = JSON.parse(output)
    assert.deepEqual(joined, {
      'own request': null,
      'call outer': 'own request',
      'job outer': 'call outer',
      'own query': 'job outer',
      'task inner': 'own query',
      'job inner': 'task inner'
    })
    assert.deepEqual(failed, { 'call bad': null, 'job bad': 'call bad' })
    assert.equal(said.filter(({ status }) => status.message === 'HANDLER_FAILED').length, 2)
    assert.ok(!output.includes('hunter2'))
  })
})

describe('a sidecar without the OpenTelemetry SDK', () => {
  const sandbox = new Sandbox()
  const env = { NODE_OPTIONS: `--import=${new URL('without-sdk.js', import.meta.url)}` }
  const { peerDependencies } = createRequire(import.meta.url)('agent-reach/package.json')
  after(() => sandbox.remove())

  it('says what to install: as an error for --otlp, and as a warning for the variable alone', async () => {
    const ambient = sandbox.start(['up', '--name', 'desk', '--json'], {
      ...env,
      OTEL_EXPORTER_OTLP_ENDPOINT: 'http://127.0.0.1:4318'
    })
    const { code, stderr } = await sandbox.run(['up', '--name', 'desk', '--otlp', 'http://127.0.0.1:4318'], { env })
    assert.equal(code, 2)
    const named = /^error: Exporting spans needs the OpenTelemetry SDK\. Run: npm install (.*)\n$/.exec(stderr)[1]
    const needed = Object.entries(peerDependencies).filter(([name]) => name.startsWith('@opentelemetry/'))
    assert.deepEqual(
      named.split(' ').toSorted(),
      needed.map(([name, range]) => `${name}@${/0\.\d+|\d+/.exec(range)}`).toSorted()
    )
    await ambient.shows('stderr', /warning: Exporting spans needs the OpenTelemetry SDK/)
    await ambient.shows('stdout', /"desk"/)
  })
})

describe('a sidecar that is watched', () => {
  const [sandbox, team] = [new Sandbox(), new RealTeam()]
  const exported = []
  const collector = createServer(async (request, response) => {
    exported.push({ url: request.url, body: await buffer(request) })
    response.end()
  })
  let sidecar, urls
  const get = (path, init) =>
    fetch(urls.http + path, { ...init, headers: { authorization: `Bearer ${TOKEN}`, ...init?.headers } })

  before(async () => {
    await once(collector.listen(0, '127.0.0.1'), 'listening')
    const node = await team.create({ name: 'billing', home: sandbox.home })
    node.provide('verify', (_, ctx) => ctx.call('ledger'))
    node.provide('ledger', () => assert.fail('hunter2'))
    const http = { listen: 0, healthListen: 0, healthMetrics: true, token: TOKEN }
    writeFileSync(join(sandbox.folder, 'reach.yaml'), JSON.stringify({ name: 'desk', http }))
    sidecar = sandbox.start([
      'up',
      '--json',
      '--log-format',
      'json',
      '--otlp',
      `http://127.0.0.1:${collector.address().port}`
    ])
    urls = JSON.parse((await sidecar.shows('stdout', /.*\n/))[0])
    const failed = await get('/v1/call/verify', {
      method: 'POST',
      headers: { traceparent: `00-${TRACE}-${PARENT}-01` }
    })
    assert.equal((await failed.json()).traceId, TRACE)
  })
  after(async () => {
    collector.close()
    await team.remove()
    await sandbox.remove()
  })

  it("serves metrics with the token, and on the probes' port without", async () => {
    const failure = /^reach_calls_total\{agent="desk",node="\w+",capability="verify",result="failed"\} 1$/m
    assert.equal((await fetch(`${urls.http}/metrics`)).status, 401)
    for (const response of [await get('/metrics'), await fetch(`${urls.health}/metrics`)]) {
      assert.match(response.headers.get('content-type'), /^text\/plain; version=0.0.4/)
      assert.match(await response.text(), failure)
    }
  })

  it('gives its own part of a trace over HTTP', async () => {
    assert.equal((await (await get('/v1/traces?only=failed')).json())[0].traceId, TRACE)
    assert.match((await (await get(`/v1/traces/${TRACE}`)).json()).verdict, /last sent to billing/)
    assert.equal((await get(`/v1/traces/${'e'.repeat(32)}`)).status, 404)
  })

  it('is drawn whole by `reach trace`, which also lists, and explains an unknown id', async () => {
    const drawn = await sandbox.run(['trace', `00-${TRACE}-${PARENT}-01`])
    assert.match(
      drawn.stdout,
      /0 +desk +called verify\n[^]*1 +billing +│ │ │ started the handler\n[^]*\nStopped at billing \(\w+\), in ledger, hop 1/
    )
    assert.ok(!drawn.stdout.includes('hunter2'))
    assert.match(
      (await sandbox.runHere(['trace', '--failed'])).stdout,
      new RegExp(`\n${TRACE} .* desk +call verify .*HANDLER_FAILED\n$`)
    )
    const unknown = await sandbox.runHere(['trace', 'e'.repeat(32)])
    assert.equal(unknown.code, 2)
    assert.match(unknown.stderr, /wrong, or it has expired.*7 days/)
  })

  it('logs JSON with the trace id, and exports its spans before it exits', async () => {
    sidecar.child.kill('SIGTERM')
    const { code, stderr } = await sidecar.ended
    assert.equal(code, 0)
    const lines = stderr
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
    assert.deepEqual(
      lines.filter(({ traceId }) => traceId).map(({ level, traceId }) => [level, traceId]),
      [[40, TRACE]]
    )
    assert.equal(exported[0].url, '/v1/traces')
    for (const part of [Buffer.from(TRACE, 'hex'), Buffer.from(PARENT, 'hex'), 'desk', 'verify'])
      assert.ok(exported[0].body.includes(part))
  })
})
