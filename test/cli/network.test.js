import assert from 'node:assert/strict'
import { once } from 'node:events'
import { join } from 'node:path'
import { createNode, ReachError } from 'agent-reach'
import { createInvite } from 'agent-reach/admin'
import { Sandbox } from './sandbox.js'
import { sideBySide } from './side-by-side.js'

const HOSTILE = 'a\u001b[2Jb\u009bc\u202ed'
const ESCAPED = String.raw`a\u001b[2Jb\u009bc\u202ed`

describe('reach: on a network', () => {
  const alongside = sideBySide()
  let sandbox, provider

  before(async () => {
    sandbox = new Sandbox()
    const invite = await createInvite('billing', { home: sandbox.home })
    provider = await createNode({ invite, home: sandbox.home })
    provider.provide('发票.核对', { description: HOSTILE }, () => {})
    provider.provide('text.repeat', { description: 'Repeats a text' }, (count) => 'x'.repeat(count))
  })

  after(async () => {
    await provider?.close({ graceMs: 0 })
    await sandbox.remove()
  })

  it('lists capabilities in columns, with no escapes from a peer', async () => {
    const { stdout } = await sandbox.run(['ls'])
    assert.deepEqual(stdout.trimEnd().split('\n').toSorted(), [
      'CAPABILITY   AGENTS   DESCRIPTION',
      'text.repeat  billing  Repeats a text',
      `发票.核对    billing  ${ESCAPED}`
    ])
  })

  alongside('carries large integers, bytes and __proto__ from a file saved on Windows, and back', async () => {
    let received
    provider.provide('echo', (input) => (received = input))
    const lines = ['{', '  "id": 9007199254740993,', '  "__proto__": {', '    "$bytes": "aGk="', '  }', '}', '']
    sandbox.write('input.json', `\ufeff${lines.join('\r\n')}`)
    assert.deepEqual(await sandbox.run(['call', 'echo', '@input.json']), {
      code: 0,
      stdout: lines.join('\n'),
      stderr: ''
    })
    assert.deepEqual(Object.entries(received), [
      ['id', 9007199254740993n],
      ['__proto__', new TextEncoder().encode('hi')]
    ])
  })

  alongside('prints the whole of a large result', async () => {
    const { stdout } = await sandbox.run(['call', 'text.repeat', '-'], { stdin: '3000000\n' })
    assert.equal(JSON.parse(stdout).length, 3_000_000)
  })

  alongside('is quiet when its reader leaves early', async () => {
    const run = sandbox.start(['call', 'text.repeat', '3000000'])
    await run.shows('stdout', /x/)
    run.child.stdout.destroy()
    const { code, stderr } = await run.ended
    assert.deepEqual({ code, stderr }, { code: 0, stderr: '' })
  })

  alongside("reports a handler's failure with its code, outcome, trace and cause", async () => {
    let traceId
    provider.provide('fail', (_input, ctx) => {
      traceId = ctx.traceId
      throw new ReachError('NO_FUNDS', HOSTILE, { cause: new ReachError('EMPTY', 'the ledger is empty') })
    })
    const { code, stdout, stderr } = await sandbox.run(['call', 'fail'])
    assert.deepEqual({ code, stdout }, { code: 1, stdout: '' })
    for (const part of ['NO_FUNDS', ESCAPED, 'outcome: failed', `trace: ${traceId}`, 'the ledger is empty']) {
      assert.ok(stderr.includes(part), `${part} is not in ${stderr}`)
    }
  })

  alongside('cancels the work on Ctrl-C', async () => {
    const run = sandbox.start(['call', 'linger', '--wait'])
    const canceled = new Promise((resolve) => {
      provider.provide('linger', async (_input, { signal }) => {
        run.child.kill('SIGINT')
        resolve(await once(signal, 'abort'))
      })
    })
    const [{ code, stderr }] = await Promise.all([run.ended, canceled])
    assert.match(stderr, /CANCELED[^]*outcome: unknown/)
    assert.equal(code, 4)
  })

  alongside("is an operator where its home holds the team's key", async () => {
    const { code, stdout, stderr } = await sandbox.run(['call', 'reach.status', '--to', 'billing'])
    assert.equal(code, 0, stderr)
    assert.ok(Object.values(JSON.parse(stdout)).includes(provider.id))
  })

  alongside('is no operator with a plain invite', async () => {
    const env = { REACH_INVITE: await createInvite('guest', { home: sandbox.home }) }
    const { code, stderr } = await sandbox.run(['call', 'reach.status', '--to', 'billing'], { env })
    assert.match(stderr, /DENIED[^]*outcome: not-run/)
    assert.equal(code, 3)
  })

  it('runs the work of a repeated key once', async () => {
    let runs = 0
    provider.provide('count', () => ++runs)
    const call = async () => (await sandbox.run(['call', 'count', '--key', 'once'])).stdout
    assert.deepEqual([await call(), await call(), runs], ['1\n', '1\n', 1])
  })

  it('stays up as a seed for an agent of another home, and drains on SIGTERM', async () => {
    const seed = sandbox.start(['up', '--listen', '127.0.0.1:0'])
    const [, address] = await seed.shows('stdout', /^address (\S+)\n/m)
    await sandbox.run(['call', 'reach.status', '--to', 'seed'])
    sandbox.write('guest.invite', `${await createInvite('guest', { home: sandbox.home })}\n`)
    const { stdout } = await sandbox.run(
      ['ls', 'repeats', '--json', '--invite-file', 'guest.invite', '--bootstrap', address],
      {
        env: { REACH_HOME: join(sandbox.folder, 'elsewhere') }
      }
    )
    assert.deepEqual(
      JSON.parse(stdout).map(({ name, providers }) => [name, providers[0].id]),
      [['text.repeat', provider.id]]
    )
    await seed.shows('stderr', /(found|joined) billing[^]*joined guest[^]*left guest/)
    assert.doesNotMatch(seed.stderr, /joined reach-cli/)
    seed.child.kill('SIGTERM')
    assert.equal((await seed.ended).code, 0)
  })
})
