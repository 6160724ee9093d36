import assert from 'node:assert/strict'
import { Readable } from 'node:stream'
import { capabilityOptionsSchema } from 'agent-reach'
import fc from 'fast-check'
import { z } from 'zod'
import { capabilitiesSchema } from '../../dist/node/provide/config.js'
import { Job } from '../../dist/node/provide/job.js'
import { readReports } from '../../dist/node/provide/read.js'

describe('the capabilities section', () => {
  it("has a key for each of the library's options", () => {
    const keys = Object.keys(z.toJSONSchema(capabilitiesSchema, { io: 'input' }).additionalProperties.properties)
    const missing = Object.keys(capabilityOptionsSchema.shape).filter((key) => !keys.includes(key.replace(/Ms$/, '')))
    assert.deepEqual(missing, ['ready'])
  })

  it('takes times with units, and adds no defaults', () => {
    const given = { a: { command: ['cat'], timeout: '5m', rateLimit: { calls: 2, per: '1m' } }, b: null }
    assert.deepEqual(capabilitiesSchema.parse(given), {
      a: { way: { command: ['cat'] }, options: { timeoutMs: 300_000, rateLimit: { calls: 2, perMs: 60_000 } } },
      b: { way: {}, options: {} }
    })
  })

  it('says what is wrong', () => {
    const url = 'http://127.0.0.1:8000/'
    for (const [settings, reason] of [
      [{ url, command: ['cat'] }, /not both/],
      [{ command: 'python3 agent.py' }, /no shell splits it/],
      [{ command: [] }, /a program/],
      [{ url: 'localhost:8000' }, /begins with http/],
      [{ health: url }, /only with `url`/],
      [{ url, format: 'text' }, /only with `command`/],
      [{ url, headers: { a: 'b\r\nc: d' } }, /one line/],
      [{ timeout: 30 }, /unit/]
    ])
      assert.match(capabilitiesSchema.safeParse({ a: settings }).error.issues[0].message, reason)
  })
})

describe('a stream of messages', () => {
  it('gives the same updates however it is split, and a result only if all of that came', async () => {
    const cuts = fc.array(fc.nat(), { maxLength: 8 })
    const values = fc.array(fc.string({ unit: 'grapheme' }), { minLength: 1 })
    const property = fc.asyncProperty(values, cuts, fc.nat(20), async ([result, ...updates], at, missing) => {
      const messages = [...updates.map((value) => ({ type: 'progress', value })), { type: 'result', value: result }]
      const whole = Buffer.from(messages.map((message) => JSON.stringify(message)).join('\r\n'))
      const bytes = whole.subarray(0, whole.length - (missing % 2) * missing)
      const ends = [...at.map((cut) => cut % bytes.length).sort((a, b) => a - b), bytes.length]
      const seen = []
      const job = new Job('c', null, { signal: new AbortController().signal, progress: (v) => seen.push(v) }, () => {})
      job.reached()
      await readReports(job, Readable.from(ends.map((end, n) => bytes.subarray(ends[n - 1] ?? 0, end))))
      job.lose('died')
      const ending = await job.outcome.catch(({ code, outcome }) => ({ code, outcome }))
      assert.deepEqual(ending, bytes.length === whole.length ? result : { code: 'UNREACHABLE', outcome: 'unknown' })
      assert.deepEqual(seen, updates)
    })
    await fc.assert(property, { seed: 6, numRuns: 100 })
  })
})
