import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import { MINUTE, SECOND, startTeam } from './team.js'

describe('what a handler throws', () => {
  async function failWith(thrown, expected, { idempotent = true, ...options } = {}) {
    const team = await startTeam()
    await team.provide(team.worker, 'work', { idempotent }, () => Promise.reject(thrown))
    const error = await team.fails(team.caller.node.call('work', 0, options), ...expected)
    assert.equal(error.traceId, team.runs[0].ctx.traceId)
    return { error, runs: team.runs.length }
  }

  it('can be anything', async () => {
    for (const thrown of [undefined, null, 'text', Object.create(null), new Error('x'.repeat(100_000))]) {
      const { error } = await failWith(thrown, ['HANDLER_FAILED', 'failed'], { attempts: 1 })
      assert.ok(error.message.length <= 2000)
    }
  })

  it('can be final, with a code, details and a cause of its own', async () => {
    const cause = new ReachError('LEDGER', 'No such row.')
    const thrown = new ReachError('NO_INVOICE', 'Not found.', { final: true, details: { id: 7n }, cause })
    const { error, runs } = await failWith(thrown, ['NO_INVOICE', 'failed', /^Not found\.$/])
    assert.deepEqual([runs, error.final, error.details, error.cause.code], [1, true, { id: 7n }, 'LEDGER'])
  })

  it('keeps its plain causes, with their codes, even if they form a circle', async () => {
    const refused = Object.assign(new Error('connect failed', { cause: 'no route' }), { code: 'ECONNREFUSED' })
    const { error } = await failWith(new Error('fetch failed', { cause: refused }), ['HANDLER_FAILED', 'failed'])
    const { cause } = error
    assert.deepEqual([cause.code, cause.message, cause.cause.message], ['ECONNREFUSED', 'connect failed', 'no route'])
    refused.cause = refused
    await failWith(refused, ['HANDLER_FAILED', 'failed', /connect failed/])
  })

  it('can say that it did nothing, and is then retried even if it is not idempotent', async () => {
    const thrown = new ReachError('NO_DATABASE', 'Down.', { outcome: 'not-run' })
    assert.equal((await failWith(thrown, ['NO_DATABASE', 'not-run'], { idempotent: false })).runs, 3)
  })

  it('can say when to come back, which the caller hears if that is too late', async () => {
    const thrown = new ReachError('RATE_LIMITED', 'Later.', { outcome: 'not-run', retryAfterMs: MINUTE })
    const { error, runs } = await failWith(thrown, ['RATE_LIMITED', 'not-run'], { timeoutMs: SECOND })
    assert.deepEqual([runs, error.retryAfterMs], [1, MINUTE])
  })

  it('can say that it cannot tell', async () => {
    const thrown = new ReachError('AGENT_DIED', 'Gone.', { outcome: 'unknown' })
    assert.equal((await failWith(thrown, ['AGENT_DIED', 'unknown'], { idempotent: false })).runs, 1)
  })

  it('arrives even if its fields are nonsense', async () => {
    const thrown = new ReachError('not a code', 'Odd.', { outcome: 'maybe', retryAfterMs: NaN, details: new Map() })
    await failWith(thrown, ['HANDLER_FAILED', 'failed', /Odd/])
  })

  it('is never "not-run" just because an inner call was', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'work', {}, ({ ctx }) => ctx.call('absent'))
    const { cause } = await team.fails(team.caller.node.call('work'), 'HANDLER_FAILED', 'failed')
    assert.deepEqual([cause.code, cause.outcome, team.runs.length], ['NO_PROVIDER', 'not-run', 1])
  })
})
