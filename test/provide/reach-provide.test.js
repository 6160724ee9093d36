import assert from 'node:assert/strict'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { createNode } from 'agent-reach'
import { PROGRAM, Sandbox } from '../cli/sandbox.js'
import { eventually } from '../helpers/real-team.js'

describe('reach provide', () => {
  const sandbox = new Sandbox()
  after(() => sandbox.remove())

  it('provides with its flags, beside a reach.yaml, and finishes its job after SIGTERM', async () => {
    sandbox.write('reach.yaml', 'name: other\ncapabilities: { theirs: { command: [cat] } }\n')
    sandbox.write('in.json', '\uFEFF{"type": "string"}\r\n')
    const script = 'touch started; until [ -e go ]; do sleep 0.02; done; tr a-z A-Z; printf %s "$1$REACH_TOKEN"'
    const flags = ['--text', '--concurrency', '2', '--set', 'input=@in.json', '--set', 'cost=3']
    const run = sandbox.start(['provide', 'shout', ...flags, '--', 'sh', '-c', script, 'sh', '--json'], {
      REACH_TOKEN: 'a-token-for-the-tests'
    })
    await run.shows('stdout', /^shout is up/)
    const node = await createNode({ name: 'caller', home: sandbox.home })
    try {
      const calling = node.call('shout', 'hi', { waitForProvider: true })
      await eventually(() => existsSync(join(sandbox.folder, 'started')))
      const [{ name, input, providers }, ...others] = await node.find()
      assert.deepEqual([name, input, providers[0].concurrency, others], ['shout', { type: 'string' }, 2, []])
      run.child.kill('SIGTERM')
      await run.shows('stderr', /Draining/)
      sandbox.write('go', '')
      assert.equal(await calling, 'HI--json')
      assert.equal((await run.ended).code, 0)
    } finally {
      await node.close()
    }
  })

  it("guards against a loop through its program's own `reach call`", async () => {
    const again = [process.execPath, PROGRAM, 'call', 'again']
    await sandbox.start(['provide', 'again', '--concurrency', '1', '--', ...again]).shows('stdout', /^again is up/)
    const node = await createNode({ name: 'caller', home: sandbox.home })
    try {
      const calling = node.call('again', null, { waitForProvider: true, timeoutMs: 25_000 })
      await assert.rejects(calling, { code: 'HANDLER_FAILED', details: { exitCode: 3 } })
    } finally {
      await node.close()
    }
  })

  it("gives a job's trace to a task of `reach send`", async () => {
    const node = await createNode({ name: 'worker', home: sandbox.home })
    try {
      const child = new Promise((resolve) => node.provide('child', (_, { traceId }) => resolve(traceId)))
      node.provide('job', async (_, { parent, traceId }) => {
        const sent = await sandbox.run(['send', 'child'], { env: { REACH_JOB_PARENT: parent } })
        return { ...sent, traceId }
      })
      const { code, stderr, traceId } = await node.call('job', null, { timeoutMs: 25_000 })
      assert.equal(code, 0, stderr)
      assert.equal(await child, traceId)
    } finally {
      await node.close()
    }
  })

  it('refuses a program that is missing', async () => {
    const { code, stderr } = await sandbox.run(['provide', 'count', '--', 'wc -w'])
    assert.equal(code, 2)
    assert.match(stderr, /"wc -w" is missing.*leave out the quotes/)
  })
})
