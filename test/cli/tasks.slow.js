import assert from 'node:assert/strict'
import { createNode, ReachError } from 'agent-reach'
import { createInvite } from 'agent-reach/admin'
import { Sandbox } from './sandbox.js'
import { sideBySide } from './side-by-side.js'

/** Runs `steps` in a home of its own, where the agent "billing" is running. */
async function inOwnHome(steps) {
  const sandbox = new Sandbox()
  const provider = await createNode({
    invite: await createInvite('billing', { home: sandbox.home }),
    home: sandbox.home
  })
  async function succeeds(args) {
    const { code, stdout, stderr } = await sandbox.run(args)
    assert.equal(code, 0, stderr)
    return stdout
  }
  async function send(...args) {
    const stdout = await succeeds(['send', ...args])
    assert.match(stdout, /^[0-9a-f]{32}\n$/)
    return stdout.trim()
  }
  const json = async (...args) => JSON.parse(await succeeds([...args, '--json']))
  try {
    await steps({ sandbox, provider, succeeds, send, json })
  } finally {
    await provider.close({ graceMs: 0 })
    await sandbox.remove()
  }
}

describe('reach: tasks', function () {
  this.timeout(90_000)
  const alongside = sideBySide()
  const journey = (title, steps) => alongside(title, () => inOwnHome(steps))

  journey('leaves only what it may with `reach up`', async ({ sandbox, provider, succeeds, send, json }) => {
    await sandbox.start(['up']).shows('stdout', /^address/m)
    const env = { REACH_INVITE: await createInvite('guest', { home: sandbox.home }) }
    const [id, refused, keyed] = await Promise.all([
      send('fail', '7'),
      sandbox.run(['send', 'fail', '8'], { env }),
      sandbox.run(['send', 'fail', '9', '--key', 'k'])
    ])
    assert.deepEqual([refused.code, refused.stdout], [3, ''])
    assert.match(refused.stderr, /No agent provides "fail".*`reach up` with this invite/)
    assert.deepEqual([keyed.code, keyed.stdout], [3, ''])
    assert.match(keyed.stderr, /reach up --name reach-cli.*no task behind/)

    const runs = []
    await new Promise((resolve) => {
      provider.provide('fail', (input, { caller }) => {
        if (runs.push([input, caller.agent]) > 1) return 'paid'
        resolve()
        throw new ReachError('NO_BANK', 'It may have been paid', { outcome: 'unknown' })
      })
    })
    const [letter, ...others] = await json('dead')
    assert.deepEqual([letter.id, letter.sender.agent, letter.error.code, others], [id, 'seed', 'NO_BANK', []])
    await succeeds(['dead', 'replay', id, '--force'])
    assert.equal((await json('task', id)).result, 'paid')
    assert.deepEqual(runs, [
      [7, 'seed'],
      [7, 'seed']
    ])
  })

  journey('finds the tasks of commands that ran at once', async ({ sandbox, provider, succeeds, send, json }) => {
    provider.provide('chat', async (name, ctx) => {
      for (const update of ['Hel', 'lo\u001b[2J\r\n', `${name}`, { step: 2 }]) await ctx.progress(update)
      return `${await ctx.ask('Go on?')} from ${ctx.caller.agent}`
    })
    // It keeps the first folder open, so the next command takes another.
    const following = sandbox.start(['send', 'chat', '"first"', '--follow'])
    await following.shows('stderr', /--answer/)
    const [first, second] = [following.stdout.trim(), await send('chat', '"second"')]
    assert.notEqual(first.slice(0, 8), second.slice(0, 8))
    assert.ok(following.stderr.startsWith('Hello\\u001b[2J\nfirst\n{"step":2}\nquestion: Go on?\n'), following.stderr)

    const watching = sandbox.start(['task', first, '--follow'])
    await watching.shows('stderr', /question/)
    following.child.kill('SIGINT')
    assert.equal((await following.ended).code, 130)
    await succeeds(['task', first, '--answer', '"yes"'])
    const { code, stdout, stderr } = await watching.ended
    assert.deepEqual([code, stdout], [0, '"yes from reach-cli"\n'], stderr)

    assert.equal((await json('task', second, '--cancel')).state, 'canceled')
    assert.deepEqual(
      (await json('tasks')).map(({ id, state }) => [id, state]),
      [
        [first, 'done'],
        [second, 'canceled']
      ]
    )
  })

  journey('shows a question that has the words of the last one', async ({ sandbox, provider, succeeds }) => {
    provider.provide('chat', async (_input, ctx) => Promise.all([ctx.ask('Sure?'), ctx.ask('Sure?')]))
    const following = sandbox.start(['send', 'chat', '--follow'])
    for (const answer of [1, 2]) {
      await following.shows('stderr', new RegExp(`(question: Sure.*){${answer}}`, 's'))
      await succeeds(['task', following.stdout.trim(), '--answer', String(answer)])
    }
    assert.match((await following.ended).stdout, /\[\s+1,\s+2\s+\]/)
  })

  journey('says that its seed is dead, in place of listing nothing', async ({ sandbox, provider }) => {
    const [address] = provider.addresses
    await provider.close()
    const { code, stderr } = await sandbox.run(['ls', '--bootstrap', address])
    assert.match(stderr, /has no node listening/)
    assert.equal(code, 3)
  })
})
