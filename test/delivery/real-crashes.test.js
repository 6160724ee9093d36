import assert from 'node:assert/strict'
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { eventually, RealTeam } from '../helpers/real-team.js'
import { assertFailure, errorOf } from './team.js'

describe('real processes', () => {
  let team, node, events
  beforeEach(async () => {
    team = new RealTeam()
    node = await team.create({ name: 'local' })
    events = []
    node.observe((event) => events.push(event))
  })
  afterEach(() => team.remove())

  const seen = (type) => events.filter((event) => event.type === type)

  async function startAgent(name) {
    const env = { ...process.env, REACH_INVITE: undefined }
    const child = fork(new URL('agent-process.js', import.meta.url), [team.home, name], { env })
    const exited = once(child, 'exit')
    const agent = {
      name,
      runs: [],
      results: [],
      tell: (...order) => child.send(order),
      signal: (signal) => child.kill(signal),
      kill: () => (child.kill('SIGKILL'), exited)
    }
    team.later(agent.kill)
    const [ready] = await Promise.race([once(child, 'message'), exited])
    agent.id = ready?.id ?? assert.fail(`The agent "${name}" ended before it was up`)
    child.on('message', ({ run, result }) => (run ? agent.runs.push(run) : agent.results.push(result)))
    return agent
  }

  /** Resolves with two workers, the one that has the call first. */
  async function startCallAmongTwo(capability, options) {
    const workers = await Promise.all(['ada', 'bo'].map(startAgent))
    for (const worker of workers) worker.tell('provide', capability, options)
    await eventually(async () => (await node.find(capability))[0]?.providers.length === 2)
    const calling = node.call(capability)
    await eventually(() => workers.some(({ runs }) => runs.length > 0))
    return [calling, ...workers.toSorted((a, b) => b.runs.length - a.runs.length)]
  }

  it('SIGKILL moves idempotent work to another instance, and leaves other work unknown', async () => {
    const [calling, victim, survivor] = await startCallAmongTwo('read', { idempotent: true })
    victim.tell('provide', 'pay', {})
    const failing = errorOf(node.call('pay', 0, { waitForProvider: true }))
    await eventually(() => victim.runs.includes('pay'))
    survivor.tell('provide', 'pay', {})
    await victim.kill()
    await eventually(() => survivor.runs.length > 0)
    survivor.tell('finish')
    assert.equal(await calling, survivor.name)
    assertFailure(await failing, 'UNREACHABLE', 'unknown')
    assert.deepEqual(survivor.runs, ['read'])
  })

  it('SIGSTOP moves idempotent work, and the late result shows only in the events', async () => {
    const [calling, frozen, other] = await startCallAmongTwo('read', { idempotent: true })
    frozen.signal('SIGSTOP')
    await eventually(() => other.runs.length > 0)
    other.tell('finish')
    assert.equal(await calling, other.name)
    frozen.tell('finish')
    frozen.signal('SIGCONT')
    await eventually(() => seen('call.late').length > 0)
    assert.deepEqual([seen('call.late')[0].peer, seen('call.ended').length], [frozen.id, 1])
  })

  it('a caller that is killed repeats its key, and gets the first result of one run', async () => {
    const finishes = []
    node.provide('pay', () => new Promise((finish) => finishes.push(finish)))
    const call = ['call', 'pay', 100, { key: 'K', waitForProvider: true }]
    const first = await startAgent('shop')
    first.tell(...call)
    await eventually(() => finishes.length === 1)
    await first.kill()
    const second = await startAgent('shop')
    second.tell(...call)
    await eventually(() => seen('job.duplicate').length > 0)
    finishes[0]('receipt')
    await eventually(() => second.results.length > 0)
    assert.deepEqual([second.id, second.results, finishes.length], [first.id, ['receipt'], 1])
  })

  it('a provider that is killed answers a finished key, and does not run an unfinished one again', async () => {
    const pay = (key) => node.call('pay', 0, { key, waitForProvider: true })
    const first = await startAgent('bank')
    first.tell('provide', 'pay', {})
    const finished = pay('finished')
    await eventually(() => first.runs.length === 1)
    first.tell('finish')
    await finished
    const unfinished = errorOf(pay('unfinished'))
    await eventually(() => first.runs.length === 2)
    await first.kill()
    const second = await startAgent('bank')
    second.tell('provide', 'pay', {})
    assert.equal(await pay('finished'), 'bank')
    for (const error of [await unfinished, await errorOf(pay('unfinished'))])
      assertFailure(error, 'UNREACHABLE', 'unknown')
    assert.deepEqual(second.runs, [])
  })
})
