import assert from 'node:assert/strict'
import { cpSync, mkdirSync, symlinkSync } from 'node:fs'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { Sandbox } from '../cli/sandbox.js'
import { TOKEN } from '../http/client.js'
import { clientOf, serveAgent, textOf } from './sdk.js'

const DIST = join(import.meta.dirname, '../../dist')

describe('reach bridge a2a, and reach bridge mqtt with no broker', () => {
  const sandbox = new Sandbox()
  after(() => sandbox.remove())

  it('joins an agent that needs a header, which an A2A client then reaches through a sidecar', async () => {
    const before = ({ headers }, response, next) => (headers['x-key'] === 'k' ? next() : response.status(401).end())
    const agent = await serveAgent((text, { reply }) => reply([{ text: `Booked ${text}` }]), { before })
    try {
      const sidecar = sandbox.start(['up', '--http', '0', '--json'], { REACH_HTTP_TOKEN: TOKEN })
      const bridge = sandbox.start(['bridge', 'a2a', agent.url, '--header', 'x-key: k', '--concurrency', '2', '--json'])
      const [[line]] = await Promise.all([sidecar, bridge].map((run) => run.shows('stdout', /.*\n/)))
      const client = await clientOf(JSON.parse(line).http, 'travel-desk.book')
      assert.equal(textOf((await client.send('Oslo')).artifacts[0]), 'Booked Oslo')
      for (const { child } of [sidecar, bridge]) child.kill()
      for (const { ended } of [sidecar, bridge]) assert.equal((await ended).code, 0)
    } finally {
      await agent.stop()
    }
  })

  it('refuses wrong flags, and names them', async () => {
    for (const [args, message] of [
      [['a2a', 'localhost:9'], /the agent: .*http:\/\//],
      [['mqtt', 'mqtt://127.0.0.1'], /Give --feed/],
      [['mqtt', 'http://127.0.0.1', '--feed', 'a=b'], /the broker: .*mqtt:\/\//],
      [['mqtt', 'mqtt://127.0.0.1', '--feed', 'a/#/b=c'], /--feed: .*# only as the last/],
      [['mqtt', 'mqtt://127.0.0.1', '--serve', 'c=a/+'], /--serve: .*no \+ or #/]
    ]) {
      const { code, stderr } = await sandbox.runHere(['bridge', ...args])
      assert.equal(code, 2, stderr)
      assert.match(stderr, message)
    }
  })

  it('says so when what listens is no MQTT broker', async () => {
    const server = createServer((socket) => socket.on('error', () => {}).end('HTTP/1.1 400 Bad Request\r\n\r\n'))
    await once(server.listen(0, '127.0.0.1'), 'listening')
    const url = `mqtt://user:secret@127.0.0.1:${server.address().port}`
    const { code, stderr } = await sandbox.run(['bridge', 'mqtt', url, '--feed', 'a=b']).finally(() => server.close())
    assert.equal(code, 1)
    assert.match(stderr, /The broker at mqtt:\/\/127.0.0.1:\d+ gave no MQTT 5 connection/)
  })

  it('prints the install command where the MQTT client is not installed', async () => {
    // A copy of the loader, in a folder from which no package can be found.
    const folder = join(sandbox.folder, 'bare')
    mkdirSync(join(folder, 'bridge/mqtt'), { recursive: true })
    sandbox.write('bare/package.json', '{"type":"module"}')
    cpSync(join(DIST, 'node/bridge/mqtt/load.js'), join(folder, 'bridge/mqtt/load.js'))
    symlinkSync(join(DIST, 'node/failure.js'), join(folder, 'failure.js'))
    const { loadMqttBridge } = await import(join(folder, 'bridge/mqtt/load.js'))
    await assert.rejects(loadMqttBridge(), { message: /npm install mqtt@5/ })
  })
})
