import assert from 'node:assert/strict'
import fc from 'fast-check'
import { pack, unpack } from '../../dist/src/protocol/codec.js'
import * as envelopes from '../../dist/src/protocol/envelopes.js'
import { limits } from '../../dist/src/protocol/limits.js'
import { decodeFrame, encodeFrame } from '../../dist/src/protocol/frame-codec.js'
import { holds, values } from './arbitraries.js'

const { ACCEPTED, ANSWER, CONFIRM, PIECE, RELEASE, REPLY, REQUEST, UPDATE } = envelopes

const count = fc.maxSafeNat()
const body = fc.uint8Array().map((bytes) => Buffer.from(bytes))
const hex128 = fc.uint8Array({ minLength: 16, maxLength: 16 }).map((bytes) => Buffer.from(bytes).toString('hex'))
const frameOf = (kind, fields) => fc.record({ kind: fc.constant(kind), ...fields }, { noNullPrototype: true })

const requests = frameOf(REQUEST, {
  id: count,
  capability: fc.string(),
  body,
  timeLeftMs: fc.nat(limits.timeoutMs),
  attempt: fc.nat(),
  flags: fc.nat(3),
  traceId: fc.option(hex128, { nil: undefined }),
  firstId: fc.option(count, { nil: undefined }),
  lineage: fc.option(hex128, { nil: undefined }),
  fingerprint: fc.option(hex128, { nil: undefined }),
  affinity: fc.option(hex128, { nil: undefined }),
  path: fc.option(fc.array(fc.tuple(fc.string(), fc.string(), fc.string(), fc.string()), { maxLength: 3 }), {
    nil: undefined
  }),
  task: fc.option(hex128, { nil: undefined })
}).map((request) => {
  const task = request.fingerprint && request.task
  return { ...request, key: request.fingerprint && `k-${request.fingerprint}`, task, sentTo: task?.slice(0, 20) }
})

const failure = fc.constant({ code: 'BUSY', message: 'Try later.', outcome: 'not-run', retryAfterMs: 5 })

const frames = fc.oneof(
  requests,
  frameOf(ANSWER, { id: count, body: fc.oneof(body, failure), load: count }),
  frameOf(ACCEPTED, { id: count, queued: fc.boolean(), load: count }),
  frameOf(UPDATE, { id: count, body, run: count, index: count, isQuestion: fc.boolean() }),
  frameOf(REPLY, { id: count, body: fc.oneof(body, failure), run: count, index: count }),
  frameOf(RELEASE, { keys: fc.array(hex128.map((id) => `t-${id}`)) }),
  frameOf(CONFIRM, { ids: fc.array(count) }),
  frameOf(PIECE, { totalBytes: count, offset: count, bytes: body }),
  frameOf('cancel', { id: count, expired: fc.boolean() }),
  frameOf('ping', {})
)

const noPieces = () => undefined

describe('frames', () => {
  it('arrive as sent', () => {
    holds([frames], (frame) => assert.deepEqual(decodeFrame(unpack(pack(encodeFrame(frame))), noPieces), frame), 1000)
  })

  it('take a joined body from the pieces before them', () => {
    holds([requests], (request) => {
      const fields = encodeFrame(request, true)
      assert.deepEqual(
        decodeFrame(fields, () => request.body),
        request
      )
      assert.deepEqual(decodeFrame(fields, noPieces), { kind: 'garbled', id: request.id })
    })
  })

  it('may gain kinds and trailing fields in later versions', () => {
    assert.equal(decodeFrame([99, 1], noPieces), undefined)
    const accepted = { kind: ACCEPTED, id: 1, queued: true, load: 2 }
    assert.deepEqual(decodeFrame([...encodeFrame(accepted), 'more'], noPieces), accepted)
  })

  it('with any field replaced are dropped, garbled or sound, and never throw', () => {
    const check = (frame, at, value) => {
      const fields = encodeFrame(frame)
      fields[at % fields.length] = value
      for (const raw of [fields, value]) {
        const decoded = decodeFrame(raw, noPieces)
        if (decoded?.kind === 'garbled') assert.ok(Number.isSafeInteger(decoded.id))
        else if (decoded) assert.equal(decodeFrame(encodeFrame(decoded), noPieces).kind, decoded.kind)
      }
    }
    holds([frames, fc.nat(), values], check, 2000)
  })
})
