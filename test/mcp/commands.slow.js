// The commands as processes. `npm run conformance` runs this, since each takes a second to start.
import assert from 'node:assert/strict'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { Sandbox } from '../cli/sandbox.js'
import { eventually } from '../helpers/real-team.js'
import { TOKEN } from '../provide/sidecar.js'
import { connect, EVERYTHING, textOf, unruly } from './team.js'

const PROGRAM = join(import.meta.dirname, '../../dist/node/main.js')

describe('the MCP commands', () => {
  const sandbox = new Sandbox()
  const front = (...flags) => ({
    command: process.execPath,
    args: [PROGRAM, 'mcp', ...flags],
    cwd: sandbox.folder,
    env: { REACH_HOME: sandbox.home }
  })
  const bridge = async (...args) => {
    const run = sandbox.start(['bridge', 'mcp', ...args])
    await run.shows('stdout', /is up/)
    return run
  }

  before(() => bridge('--hide', 'gzip-*', '--', ...EVERYTHING))
  after(() => sandbox.remove())

  for (const sdk of ['1.x', '2.x']) {
    it(`serve the ${sdk} client over stdio, with progress, questions, changes and cancellation`, async () => {
      const answer = () => ({ action: 'accept', content: { name: 'Ada' } })
      const user = await connect(sdk, front('--tool', 'everything.*', '--tool', 'u.*'), { answer })
      try {
        if (sdk === '2.x') assert.equal(user.client.getNegotiatedProtocolVersion(), '2026-07-28')
        assert.ok((await user.client.listTools()).tools.some(({ name }) => name === 'everything__echo'))
        assert.match(textOf(await user.call('everything__trigger-elicitation-request', {})), /Name: Ada/)
        const updates = []
        const onprogress = ({ progress }) => updates.push(progress)
        await user.call('everything__trigger-long-running-operation', { duration: 0.3, steps: 3 }, { onprogress })
        assert.equal(updates[0], 1)

        const { changes } = user
        const run = await bridge('--prefix', 'u', '--', ...unruly())
        await eventually(() => user.changes > changes)
        const says = (tool, text) => eventually(async () => textOf(await user.call(tool, {})) === text)
        const canceling = new AbortController()
        const holding = user.call('u__hold', {}, { signal: canceling.signal }).catch(() => {})
        await says('u__held', '1')
        canceling.abort()
        await Promise.all([holding, says('u__canceled', '1')])
        await assert.rejects(user.call('u__refuse', {}), { code: -32602, data: { near: 'Oslo' } })

        const pid = textOf(await user.call('u__pid', {}))
        run.child.kill()
        assert.equal((await run.ended).code, 0)
        assert.equal(existsSync(`/proc/${pid}`), false)
      } finally {
        await user.client.close()
      }
    })
  }

  it('end when the client closes the input, and keep a task for the next start', async () => {
    const { code, stdout } = await sandbox.run(['mcp'])
    assert.deepEqual([code, stdout], [0, ''])
    const first = await connect('1.x', front())
    const input = { duration: 1, steps: 1 }
    const capability = 'everything.trigger-long-running-operation'
    const { task } = (await first.call('reach_call', { capability, input, task: true })).structuredContent
    await first.client.close()
    const second = await connect('1.x', front())
    assert.match(textOf(await second.call('reach_task', { task }).finally(() => second.client.close())), /completed/)
  })

  it('run from reach.yaml, and take up a reload', async () => {
    const settings = (tool) => ({
      http: { listen: 0, token: TOKEN },
      mcp: { tools: [tool] },
      bridges: { mcp: { y: { command: unruly() } } }
    })
    const run = sandbox.start(['up', '--config', sandbox.write('both.yaml', JSON.stringify(settings('y.pid')))])
    const user = await connect('2.x', (await run.shows('stdout', /^mcp (\S+)\n/m))[1])
    await run.shows('stderr', /It shares/)
    const pid = textOf(await user.call('y__pid', {}))
    sandbox.write('both.yaml', JSON.stringify(settings('y.held')))
    run.child.kill('SIGHUP')
    await run.shows('stderr', /reloaded: mcp/)
    await assert.rejects(user.call('y__pid', {}), { code: -32602 })
    assert.equal(textOf(await user.call('reach_call', { capability: 'y.pid' })), pid)
    const holding = user.call('reach_call', { capability: 'y.hold', timeoutSeconds: 1 })
    await eventually(async () => textOf(await user.call('y__held', {})) === '1')
    run.child.kill()
    assert.equal((await holding).isError, true)
    assert.equal((await run.ended).code, 0)
    await user.client.close()
  })

  it("refuse an operator's invite", async () => {
    const { stdout: REACH_INVITE } = await sandbox.run(['invite', 'boss', '--role', 'operator'])
    const { code, stderr } = await sandbox.run(['mcp'], { env: { REACH_INVITE } })
    assert.equal(code, 2)
    assert.match(stderr, /is an operator's/)
  })

  it('replace a server that hangs for good, once its call has passed the deadline', async () => {
    const run = await bridge('--prefix', 'h', '--hang-timeout', '500ms', '--', ...unruly())
    const pid = async () => textOf(JSON.parse((await sandbox.run(['call', 'h.pid', '--wait'])).stdout))
    const first = await pid()
    assert.match((await sandbox.run(['call', 'h.freeze', '--timeout', '1s'])).stderr, /DEADLINE/)
    await run.shows('stderr', /has not answered for 500ms.*deadlock[^]*It has recovered/)
    assert.notEqual(await pid(), first)
    assert.equal(existsSync(`/proc/${first}`), false)
  })

  it('stop at the first signal while a server is starting', async () => {
    const run = sandbox.start(['bridge', 'mcp', '--', 'sh', '-c', 'echo waiting >&2; exec sleep 60'])
    await run.shows('stderr', /waiting/)
    run.child.kill('SIGINT')
    assert.equal((await run.ended).code, 130)
  })

  it("fail with the server's own words if it will not start", async () => {
    const { code, stderr } = await sandbox.run(['bridge', 'mcp', '--', 'sh', '-c', 'echo "no API key" >&2; exit 2'])
    assert.equal(code, 1)
    assert.match(stderr, /^error: The mcp bridge mcp did not start\. It exited with 2\..*no API key/m)
  })
})
