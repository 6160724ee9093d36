import assert from 'node:assert/strict'
import { a2aRoutes } from '../../dist/node/a2a/routes.js'
import { openStore } from 'agent-reach/admin'
import { eventually, Served, SETTINGS } from '../http/client.js'
import { clientOf, state } from './sdk.js'

const MAX_UNFINISHED = 20
/** A page that holds no task, and so looks at none. */
const LAST = `${'9'.repeat(15)}.${'f'.repeat(32)}`

describe("the A2A endpoint's records", () => {
  let served

  async function start(node) {
    await served.start(SETTINGS, { node, modules: [(api) => a2aRoutes(api, MAX_UNFINISHED)] })
    served.node.provide('work', async (input, ctx) => {
      if (input === 'ask') await ctx.ask('?')
      if (input === 'ask' || input === 'fail') throw new Error('No.')
    })
    return clientOf(served.url, 'work')
  }
  const isRefused = (code) => (error) => error.data[0].metadata.code === code

  beforeEach(() => (served = new Served()))
  afterEach(async () => {
    await served.remove()
    assert.deepEqual(served.warnings, [])
  })

  it('takes no more than its limit of unfinished tasks, however many come at once', async () => {
    const agent = await start()
    const sent = await Promise.allSettled(Array.from({ length: MAX_UNFINISHED + 10 }, () => agent.send('ask')))
    const taken = sent.flatMap(({ value }) => value ?? [])
    assert.equal(taken.length, MAX_UNFINISHED)
    assert.ok(sent.flatMap(({ reason }) => reason ?? []).every(isRefused('BUSY')))
    await agent.cancel(taken[0].id)
    await eventually(() => agent.send('ask').catch(() => false))
  })

  it('counts them against maxStoredBytes, after a restart too', async () => {
    const settings = { maxStoredBytes: 200_000 }
    const agent = await start(settings)
    // The node keeps none of a message's metadata.
    const send = (client) => client.send('x', { metadata: { note: 'x'.repeat(60_000) } })
    for (const _ of [1, 2, 3, 4]) await send(agent)
    await assert.rejects(send(agent), isRefused('STORE_FULL'))
    await served.stop()
    await assert.rejects(send(await start(settings)), isRefused('STORE_FULL'))
  })

  it('sweeps all of a task that the node has forgotten, and nothing else', async () => {
    const agent = await start()
    const [kept, { id }] = [await agent.send('fail'), await agent.send('ask', { messageId: 'm' })]
    await agent.send('yes', { taskId: id })
    await served.node.deadLetters.discard(id)
    await served.stop()
    const again = await start()
    await eventually(
      async () => (await again.list({ status: state('FAILED'), pageSize: 1, pageToken: LAST })).totalSize === 1
    )
    assert.deepEqual(await again.get(kept.id), kept)
    await served.node.deadLetters.discard(kept.id)
    assert.equal((await again.list()).totalSize, 0)

    const folder = `${served.node.dir}/a2a`
    await served.stop()
    const store = await openStore(folder)
    assert.deepEqual(await store.range({ from: 'a', before: '~' }).finally(() => store.close()), [])
    await start()
  })

  it('lists each task once under any filter', async () => {
    const agent = await start()
    const sent = await Promise.all(
      Array.from({ length: 18 }, (_, n) => agent.send(['ok', 'fail', 'ask'][n % 3], { contextId: `c${n % 4}` }))
    )
    const timeOf = ({ status }) => status.timestamp
    const middle = sent.map(timeOf).toSorted()[9]
    for (const contextId of [undefined, 'c1'])
      for (const status of [undefined, state('FAILED'), state('INPUT_REQUIRED')])
        for (const statusTimestampAfter of [undefined, middle]) {
          const expected = sent
            .filter((task) => (contextId ?? task.contextId) === task.contextId)
            .filter((task) => (status ?? task.status.state) === task.status.state)
            .filter((task) => timeOf(task) >= (statusTimestampAfter ?? ''))
            .toSorted((a, b) => timeOf(b).localeCompare(timeOf(a)) || a.id.localeCompare(b.id))
          const listed = []
          let pageToken
          do {
            const page = await agent.list({ contextId, status, statusTimestampAfter, pageSize: 4, pageToken })
            assert.equal(page.totalSize, expected.length)
            listed.push(...page.tasks.map(({ id }) => id))
            pageToken = page.nextPageToken
          } while (pageToken)
          assert.deepEqual(
            listed,
            expected.map(({ id }) => id)
          )
        }
  })
})
