import assert from 'node:assert/strict'
import fc from 'fast-check'
import { values } from '../protocol/arbitraries.js'
import { startTeam } from './team.js'

describe('promise 8: values arrive as sent', () => {
  it('locally, remotely and from disk', async () => {
    const team = await startTeam()
    const samples = [
      ...fc.sample(values, { seed: 1, numRuns: 150 }),
      Uint8Array.from({ length: 300_000 }, (_, at) => at % 251)
    ]
    const echo = ({ node }, keyed) =>
      team.run(Promise.all(samples.map((value, index) => node.call('echo', value, keyed ? { key: `${index}` } : {}))))
    await team.provide(team.worker, 'echo', {}, ({ input }) => input)
    assert.deepEqual(await echo(team.worker), samples)
    assert.deepEqual(await echo(team.caller, true), samples)
    await team.worker.restart()
    assert.deepEqual(await echo(team.caller, true), samples)
  })

  it('as they were when the call was made, and never shared', async () => {
    const team = await startTeam({ workers: 0 })
    await team.provide(team.caller, 'change', {}, ({ input }) => ({ first: input.bytes[0]++ }))
    const input = { bytes: Uint8Array.of(1) }
    const calling = team.caller.node.call('change', input)
    input.bytes[0] = 7
    assert.deepEqual([await team.run(calling), input.bytes[0]], [{ first: 1 }, 7])
  })

  it('or are refused before sending, by their path', async () => {
    const team = await startTeam()
    const { node } = team.caller
    await team.provide(team.worker, 'today', {}, () => ({ days: [new Date(0)] }))
    await team.fails(node.call('today', { seen: new Map() }), 'INVALID_INPUT', 'not-run', /input\.seen is of type Map/)
    assert.throws(() => node.notify('today', [() => {}]), { code: 'INVALID_INPUT', message: /input\[0\]/ })
    assert.deepEqual(team.seen('call.sent'), [])
    await team.fails(node.call('today'), 'INVALID_OUTPUT', 'failed', /output\.days\[0\] is of type Date/)
  })
})
