import assert from 'node:assert/strict'
import { doneWith, Wire } from '../../dist/src/delivery/wire.js'
import { ANSWER, PIECE } from '../../dist/src/protocol/envelopes.js'
import { frameMessage } from '../../dist/src/protocol/framing.js'
import { startTeam } from '../tasks/team.js'

const BYTES = Buffer.alloc(200_000, 7)
const piece = [PIECE, BYTES.length, 0, BYTES]

describe('freeing what a wire has read', () => {
  function receive(frames, isAlone) {
    const bodies = []
    let listener
    const channel = { listen: (given) => (listener = given) }
    void new Wire({}, channel, { frame: ({ body }) => bodies.push(body), heard() {} })
    const chunk = frameMessage(frames)
    listener.data(chunk, isAlone)
    listener.data(frameMessage([[ANSWER, 1, null, 0]]))
    return { isFreed: chunk.length === 0, bodies }
  }

  it('frees a chunk that held only a piece', () => {
    assert.deepEqual(receive([piece], true), { isFreed: true, bodies: [BYTES] })
  })

  it('leaves a chunk that holds a body, or that shares its memory', () => {
    assert.deepEqual(receive([[ANSWER, 2, BYTES, 0], piece], true), { isFreed: false, bodies: [BYTES, BYTES] })
    assert.deepEqual(receive([piece], false), { isFreed: false, bodies: [BYTES] })
  })

  it('frees a body after its last reader only if the wire joined it', () => {
    const { bodies } = receive([[ANSWER, 2, BYTES, 0], piece], true)
    for (const body of bodies) doneWith(body)
    assert.deepEqual(
      bodies.map(({ length }) => length),
      [BYTES.length, 0]
    )
  })

  it('leaves whole the bytes that a handler and a caller were given, and a result that a key repeats', async () => {
    const team = await startTeam()
    const input = new Uint8Array(BYTES)
    const kept = []
    await team.provide(team.worker, 'keep', {}, (run) => kept.push(run.input) && run.input)
    for (const options of [{}, { key: 'once' }, { key: 'once' }])
      kept.push(await team.run(team.caller.node.call('keep', input, options)))
    assert.deepEqual(kept, [input, input, input, input, input])
  })

  it('leaves a task its input and its result, which go to the store', async () => {
    const team = await startTeam()
    const input = new Uint8Array(BYTES)
    await team.provideEcho({ idempotent: true })
    assert.deepEqual(await team.result(await team.send('echo', input)), input)
  })
})
