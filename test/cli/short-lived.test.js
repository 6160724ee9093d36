import assert from 'node:assert/strict'
import { RealTeam } from '../helpers/real-team.js'
import { Sandbox } from './sandbox.js'

describe('a short-lived command', () => {
  const [sandbox, team] = [new Sandbox(), new RealTeam()]
  const env = { NODE_OPTIONS: `--import=${new URL('only-the-bundle.js', import.meta.url)}` }
  after(async () => {
    await team.remove()
    await sandbox.remove()
  })

  it('runs from its bundle alone, with a reach.yaml and through a failure', async () => {
    const node = await team.create({ name: 'billing', home: sandbox.home })
    node.provide('verify', () => assert.fail('no such invoice'))
    sandbox.write('reach.yaml', 'name: desk\n')
    const { code, stderr } = await sandbox.run(['call', 'verify', '--json'], { env })
    assert.equal(code, 1)
    const [traceId] = /[0-9a-f]{32}/.exec(stderr)
    assert.match((await sandbox.run(['trace', traceId], { env })).stdout, /\nStopped at billing .*HANDLER_FAILED/)
  })
})
