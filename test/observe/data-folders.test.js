import assert from 'node:assert/strict'
import { createNode } from 'agent-reach'
import { createInvite } from 'agent-reach/admin'
import { Sandbox } from '../cli/sandbox.js'

describe('default data folders', () => {
  it('are taken with unfinished work first, in the outbox or the inbox', async () => {
    const sandbox = new Sandbox()
    const nodes = []
    const start = async (agent) => {
      const invite = await createInvite(agent, { home: sandbox.home })
      nodes.push(await createNode({ invite, home: sandbox.home, graceMs: 0 }))
      return nodes.at(-1)
    }
    try {
      const [idle, due, delayed, busy] = [await start('a'), await start('a'), await start('a'), await start('a')]
      await due.send('absent')
      await delayed.send('absent', null, { delayMs: 3_600_000 })
      busy.provide('slow', { concurrency: 1 }, () => new Promise(() => {}))
      const sender = await start('b')
      for (const input of ['running', 'queued']) await (await sender.send('slow', input)).accepted()
      // First, or the provider would hand the queued task back.
      await sender.close()
      await Promise.all(nodes.map((node) => node.close()))
      for (const { id } of [due, delayed, busy, idle]) assert.equal((await start('a')).id, id)
    } finally {
      await Promise.all(nodes.map((node) => node.close()))
      await sandbox.remove()
    }
  })
})
