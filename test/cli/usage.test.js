import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { inspectInvite } from 'agent-reach/admin'
import { Sandbox } from './sandbox.js'

describe('reach: help and refusals', () => {
  let sandbox
  before(() => (sandbox = new Sandbox()))
  after(() => sandbox.remove())

  it("prints the package's version", async () => {
    const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url)))
    assert.deepEqual(await sandbox.run(['--version']), { code: 0, stdout: `${version}\n`, stderr: '' })
  })

  const refusals = [
    ['a mistyped option', ['call', 'echo', '--timout', '3s'], /Did you mean --timeout/],
    ['a duration with no unit', ['call', 'echo', '--timeout', '30'], /a unit .* as in 30s/],
    ['an option that has no meaning', ['demo', '--team', 'acme'], /temporary team of its own/],
    ['a wrong address', ['init', 'acme', '--bootstrap', 'nowhere'], /"nowhere" is not host:port/],
    ['an unknown team', ['invite', 'bo', '--team', 'absent'], /reach init absent/],
    ['an expiry out of range', ['invite', 'bo', '--expires', '99999d'], /--expires.*at most 36500d/],
    ['a timeout out of range', ['send', 'echo', '--timeout', '21d'], /--timeout.*at most 20d/],
    ['a shortened task id', ['task', '720c9b4a'], /32 hex digits/],
    ['an empty invite', ['ls'], /invite is empty/, { env: { REACH_INVITE: '' } }],
    ['an operator call to nobody', ['call', 'reach.status'], /--to <agent>/],
    ['a missing input file', ['call', 'echo', '@absent.json'], /Cannot read the file "absent.json"/],
    ['bad JSON', ['call', 'echo', '-'], /line 2, column 8/, { stdin: '{\r\n  "a": nope\r\n}' }],
    ['input past the limit', ['call', 'echo', '-'], /limit of 16 MiB/, { stdin: Buffer.alloc(2 ** 24 + 1, ' ') }],
    ['a missing folder', ['demo', 'absent'], /Cannot open the folder "absent"/]
  ]
  for (const [what, args, message, options] of refusals) {
    it(`refuses ${what}`, async () => {
      const { code, stdout, stderr } = await (options?.stdin
        ? sandbox.run(args, options)
        : sandbox.runHere(args, options))
      assert.match(stderr, message)
      assert.doesNotMatch(stderr, /^\s+at /m)
      assert.deepEqual({ code, stdout }, { code: 2, stdout: '' })
    })
  }

  it('warns of an invite that works only on this machine', async () => {
    const { stdout, stderr } = await sandbox.runHere(['invite', 'bo'])
    assert.match(stdout, /^reach1_\S+\n$/)
    assert.match(stderr, /only on this machine/)
  })

  it("puts the team's seeds, the roles and the expiry in an invite", async () => {
    assert.equal((await sandbox.runHere(['init', 'acme', '--bootstrap', '127.0.0.1:4001'])).code, 0)
    const options = ['--role', 'operator', '--role', 'audit', '--expires', '30d', '--bootstrap', '127.0.0.1:4002']
    const { stdout, stderr } = await sandbox.runHere(['invite', 'alice', ...options])
    const { team, agent, roles, bootstrap, expiresAt } = inspectInvite(stdout)
    assert.deepEqual([team.name, agent, roles, stderr], ['acme', 'alice', ['operator', 'audit'], ''])
    assert.deepEqual(bootstrap, ['/ip4/127.0.0.1/tcp/4001', '/ip4/127.0.0.1/tcp/4002'])
    assert.equal(Math.round((expiresAt - Date.now()) / 3_600_000), 30 * 24)
  })
})
