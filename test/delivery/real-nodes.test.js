import assert from 'node:assert/strict'
import { once } from 'node:events'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { ReachError } from 'agent-reach'
import { createInvite } from 'agent-reach/admin'
import { z } from 'zod'
import { eventually, finds, RealTeam } from '../helpers/real-team.js'
import { assertFailure, errorOf, times, untilAborted } from './team.js'

describe('real nodes', () => {
  let team, caller, worker
  before(async () => {
    team = new RealTeam()
    caller = await team.create({ name: 'caller' })
    worker = await team.create({ name: 'worker' })
  })
  after(() => team.remove())

  async function provide(name, ...rest) {
    const handle = worker.provide(name, ...rest)
    await eventually(() => finds(caller, name))
    return handle
  }

  it('carry values of every kind and size, to another node and to themselves', async () => {
    await provide('echo', (input) => input)
    const inputs = [
      new Uint8Array(3_000_000).fill(7),
      undefined,
      { big: 2n ** 70n, text: 'é😀\ud800', list: [null, -0] },
      ...times(500, Number)
    ]
    for (const node of [caller, worker])
      assert.deepEqual(await Promise.all(inputs.map((input) => node.call('echo', input))), inputs)
  })

  it('validate, describe, update and withdraw a capability', async () => {
    const output = { enum: times(1000, Number) }
    const handle = await provide('invoice.total', { input: z.object({ lines: z.array(z.int()) }), output }, () => 1)
    assertFailure(
      await errorOf(caller.call('invoice.total', { lines: ['x'] })),
      'INVALID_INPUT',
      'not-run',
      /input\.lines\[0\]/
    )
    assert.deepEqual((await caller.find('invoice'))[0].output, output)
    assertFailure(
      await errorOf(caller.call('invoice.totl', 0, { waitForProvider: false })),
      'NO_PROVIDER',
      'not-run',
      /are "invoice.total"/
    )
    handle.update({}, () => 2)
    assert.equal(await caller.call('invoice.total', { lines: [] }), 2)
    handle.withdraw()
    await eventually(async () => !(await finds(caller, 'invoice.total')))
  })

  it('pass an abort and a deadline down a chain', async () => {
    const inner = []
    caller.provide('inner', (_, ctx) => (inner.push(ctx), untilAborted(ctx)))
    await provide('outer', (_, ctx) => ctx.call('inner', 0, { waitForProvider: true }))
    const abort = new AbortController()
    const failing = errorOf(caller.call('outer', 0, { signal: abort.signal }))
    await eventually(() => inner.length > 0)
    abort.abort()
    await once(inner[0].signal, 'abort')
    assert.equal(assertFailure(await failing, 'CANCELED', 'unknown').traceId, inner[0].traceId)
    assert.equal((await errorOf(caller.call('outer', 0, { timeoutMs: 50 }))).code, 'DEADLINE')
  })

  it('retry idempotent work, and repeat no keyed work', async () => {
    let runs = 0
    await provide('flaky', { idempotent: true }, (_, { attempt }) => {
      runs++
      if (attempt < 3) throw new ReachError('NOT_YET', 'Try again.')
      return runs
    })
    const call = (input) => caller.call('flaky', input, { key: 'K', backoff: { initialMs: 1 } })
    assert.deepEqual(await Promise.all([call(0), call(0)]), [3, 3])
    assertFailure(await errorOf(call(1)), 'KEY_CONFLICT', 'not-run')
  })

  it('report their status to an operator alone', async () => {
    const operator = await team.create({ invite: await createInvite('ops', { home: team.home, roles: ['operator'] }) })
    const options = { to: 'worker', waitForProvider: true }
    assert.equal((await operator.call('reach.status', undefined, options)).id, worker.id)
    assertFailure(await errorOf(caller.call('reach.status', undefined, options)), 'DENIED', 'not-run')
  })

  it('finish the calls and notifications made just before `close`', async () => {
    const notes = []
    await provide('note', (note) => notes.push(note))
    const brief = await team.create({ name: 'brief' })
    brief.provide('own', () => 'mine')
    brief.notify('note', 'goodbye', { waitForProvider: true })
    const [result] = await Promise.all([brief.call('own'), brief.close()])
    assert.deepEqual([result, notes], ['mine', ['goodbye']])
  })

  it('fail no call and repeat none in a rolling restart', async () => {
    const runs = []
    const start = async (name) => {
      const node = await team.create({ name })
      const earlier = runs.length
      node.provide('roll', { concurrency: 8 }, (number) => (runs.push({ number, name }), nextTurn(number)))
      await eventually(() => runs.slice(earlier).some((run) => run.name === name))
      return node
    }
    let [isRolling, calls] = [true, 0]
    const loop = async () => {
      while (isRolling) await caller.call('roll', calls++, { attempts: 1, waitForProvider: true })
    }
    const roll = async () => {
      for (const node of [await start('ada'), await start('bo')]) {
        await node.close()
        await start(node.name)
      }
    }
    await Promise.all([...times(16, loop), roll().finally(() => (isRolling = false))])
    assert.deepEqual([runs.length, new Set(runs.map(({ number }) => number)).size], [calls, calls])
  })
})
