/** `reach bridge mqtt` against mosquitto. `npm run test:mqtt` runs it. */
import assert from 'node:assert/strict'
import { after, before, describe, it } from 'mocha'
import { createNode } from 'agent-reach'
import { Sandbox } from '../../test/cli/sandbox.js'
import { eventually, finds } from '../../test/helpers/real-team.js'
import { Broker, LOGIN, MAX_PACKET_BYTES } from './broker.js'

const count = (length) => Array.from({ length }, (_, n) => n)

describe('the MQTT bridge, with mosquitto', function () {
  this.timeout(60_000)
  const [broker, sandbox] = [new Broker(), new Sandbox()]
  const passwordFile = sandbox.write('password', `\uFEFF${LOGIN.password}\r\n`)
  const login = ['--username', LOGIN.username, '--password-file', passwordFile]
  let node, device

  before(async () => {
    await broker.start()
    node = await createNode({ name: 'office', home: sandbox.home })
    device = await broker.client()
  })
  after(async () => {
    await node?.close({ graceMs: 0 })
    await sandbox.remove()
    await broker.remove()
  })

  async function started(args) {
    const run = sandbox.start([...args, '--json'])
    await run.shows('stdout', /\n/)
    return run
  }
  const bridge = (name, ...flags) => started(['bridge', 'mqtt', broker.url, '--name', name, ...login, ...flags])
  function up(name, settings, more) {
    const plant = { url: broker.url, username: LOGIN.username, passwordFile, required: true, ...settings }
    return started([
      'up',
      '--config',
      sandbox.write(`${name}.yaml`, JSON.stringify({ name, bridges: { mqtt: { plant } }, ...more }))
    ])
  }
  const end = (run, signal) => (run.child.kill(signal), run.ended)
  const publish = (topic, payload, options) => device.publishAsync(topic, payload, { qos: 1, ...options })

  function record(name) {
    const inputs = []
    node.provide(name, (input) => void inputs.push(input))
    return inputs
  }

  async function worker(topic, work, options) {
    const client = await broker.client(options)
    client.on('message', (from, payload, { properties }) => {
      const reply = (answer, more) => client.publish(properties.responseTopic, answer, { qos: 1, properties: more })
      work(payload.toString(), { reply, properties, client, from })
    })
    await client.subscribeAsync(topic, { qos: 1 })
    return client
  }

  it('makes a task of each message, keeps odd payloads, and leaves retained ones out', async () => {
    const inputs = record('alarm.handle')
    await publish('sensors/old/alarm', '"stale"', { retain: true })
    const run = await bridge('alarms', '--feed', 'sensors/+/alarm=alarm.handle', '--with-topic', '--ordered')
    const topic = 'sensors/7/alarm'
    for (const payload of ['{"id":9007199254740993}', 'HOT', Buffer.of(0xff), '']) await publish(topic, payload)
    await eventually(() => inputs.length === 4)
    const payloads = [{ id: 9007199254740993n }, 'HOT', Uint8Array.of(0xff), null]
    assert.deepEqual(
      inputs,
      payloads.map((payload) => ({ topic, payload }))
    )
    assert.equal((await end(run)).code, 0)
  })

  it('loses nothing, and repeats nothing that has a key, when the broker restarts and the bridge is killed', async () => {
    const inputs = record('order.take')
    const start = () => bridge('orders', '--feed', 'orders=order.take', '--key-field', 'n')
    let run = await start()
    const TOTAL = 1500
    let isPublished = false
    const publishing = (async () => {
      for (const n of count(TOTAL)) await publish('orders', JSON.stringify({ n }))
      isPublished = true
    })()
    await eventually(() => inputs.length > 20)
    await broker.stop()
    assert.ok(!isPublished, 'The restart came too late to prove anything')
    await run.shows('stderr', /The broker at .* out until it recovers/)
    await broker.start()
    await publishing
    const soFar = inputs.length
    await eventually(() => inputs.length > soFar)
    await end(run, 'SIGKILL')
    assert.ok(inputs.length < TOTAL, 'The kill came too late to prove anything')
    await publish('orders', JSON.stringify({ n: 0 }))
    await publish('orders', JSON.stringify({ n: TOTAL }))
    run = await start()

    await eventually(() => new Set(inputs.map(({ n }) => n)).size === TOTAL + 1)
    assert.deepEqual(
      inputs.map(({ n }) => n).toSorted((a, b) => a - b),
      count(TOTAL + 1)
    )
    await end(run)
  })

  it('acknowledges nothing that it could not store', async () => {
    const feeds = [{ topic: 'scans', capability: 'scan.file' }]
    const full = await up('scans', { feeds }, { maxStoredBytes: '100kB' })
    broker.log = ''
    for (const n of count(12)) await publish('scans', JSON.stringify({ n, image: 'x'.repeat(30_000) }))
    await full.shows('stderr', /stay with the broker/)
    await end(full, 'SIGKILL')
    const acknowledged = broker.log.match(/Received PUBACK from reach-/g).length
    assert.ok(acknowledged < 12)

    // It must start though its store is still full, or nothing could ever empty that.
    const run = await up('scans', { feeds, startTimeout: '5s' }, { maxStoredBytes: '100kB' })
    const inputs = record('scan.file')
    await eventually(() => inputs.length >= 12)
    assert.deepEqual(
      inputs.map(({ n }) => n).toSorted((a, b) => a - b),
      count(12)
    )
    await end(run)
  })

  it('is not held up by a repeat that comes after its settings have changed', async () => {
    const inputs = record('door.log')
    for (const [n, flags] of [[], ['--with-topic']].entries()) {
      const run = await bridge('doors', '--feed', 'doors=door.log', '--key-field', 'n', ...flags)
      for (const sent of count(n + 1)) await publish('doors', JSON.stringify({ n: sent }))
      await eventually(() => inputs.length > n)
      await end(run)
    }
    assert.deepEqual(inputs, [{ n: 0 }, { topic: 'doors', payload: { n: 1 } }])
  })

  it('serves a capability by a worker, and waits while there is none', async () => {
    const run = await bridge('labels', '--serve', 'label.print=printers', '--reply-within', '1s')
    await assert.rejects(node.call('label.print', 1, { timeoutMs: 700 }), { outcome: 'not-run' })
    const early = await node.send('label.print', 4)
    const callers = new Set()
    await worker('$share/all/printers', (text, { reply, properties }) => {
      callers.add(properties.userProperties.caller)
      if (text === '"jam"') reply('Paper jam', { userProperties: { error: 'true' } })
      else if (text === '"junk"') reply('<oops>')
      else if (text !== '"silence"') reply(String(2 * text))
    })
    assert.equal(await early.result(), 8)
    const print = (input) => node.call('label.print', input)
    assert.deepEqual(
      await Promise.all(count(200).map(print)),
      count(200).map((n) => 2 * n)
    )
    assert.deepEqual([...callers], ['office'])
    await assert.rejects(print('jam'), { code: 'HANDLER_FAILED', outcome: 'failed', message: /Paper jam/ })
    await assert.rejects(print('junk'), { code: 'INVALID_OUTPUT', message: /<oops>/ })
    await assert.rejects(print('silence'), { outcome: 'unknown', message: /did not reply within 1s/ })
    await assert.rejects(print('x'.repeat(MAX_PACKET_BYTES)), { code: 'TOO_LARGE', outcome: 'not-run' })
    assert.equal(await print(1), 2)
    await end(run)
  })

  it('passes progress, questions and cancellation to a worker on MQTT 3.1.1', async () => {
    const run = await up('valves', { capabilities: { 'valve.open': { topic: 'valves', format: 'messages' } } })
    const jobs = new Map()
    const canceled = []
    const work = async (text, { client }) => {
      const message = JSON.parse(text)
      if (message.type === 'job') jobs.set(message.job, message)
      const { replyTo, listenOn } = jobs.get(message.job)
      const say = (report) => client.publish(replyTo, JSON.stringify(report), { qos: 1 })
      if (message.type === 'cancel') return canceled.push(message.code) && say({ type: 'error', message: 'Stopped.' })
      if (message.type === 'answer')
        return message.error || say({ type: 'result', value: `Opened to ${message.value}` })
      await client.subscribeAsync(listenOn, { qos: 1 })
      say({ type: 'progress', value: 'checking' })
      say({ type: 'ask', value: 'How far?' })
    }
    await worker('valves', work, { protocolVersion: 4 })
    const updates = []
    const options = { onProgress: (update) => updates.push(update), onAsk: () => 'half' }
    assert.deepEqual([await node.call('valve.open', 3, options), updates], ['Opened to half', ['checking']])
    const task = await node.send('valve.open', 4)
    await eventually(async () => (await task.status()).asks)
    await task.cancel()
    await eventually(() => canceled.includes('CANCELED'))
    await end(run)
  })

  it('withdraws while the broker is down, and runs only idempotent work again', async () => {
    const capabilities = {
      'meter.read': { topic: 'meters/read', idempotent: true },
      'meter.reset': { topic: 'meters/reset' }
    }
    const run = await up('meters', { capabilities })
    const heard = []
    let answers = false
    await worker('meters/+', (_text, { reply, from }) => (heard.push(from), answers && reply('1')))
    const [reading, reset] = await Promise.all(Object.keys(capabilities).map((name) => node.send(name)))
    await eventually(() => heard.length === 2)
    await broker.stop('SIGKILL')
    await assert.rejects(reset.result(), { outcome: 'unknown', message: /The broker at/ })
    await eventually(async () => !(await finds(node, 'meter.reset')))
    answers = true
    await broker.start()
    assert.equal(await reading.result(), 1)
    assert.deepEqual(heard.toSorted(), ['meters/read', 'meters/read', 'meters/reset'])
    await end(run)
  })

  it("gives the broker's reason when it is turned away", async () => {
    const { code, stderr } = await sandbox.run(['bridge', 'mqtt', broker.url, '--feed', 'a=b'])
    assert.equal(code, 1)
    assert.match(stderr, /Not authorized/)
  })
})
