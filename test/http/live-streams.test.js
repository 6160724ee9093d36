import assert from 'node:assert/strict'
import { Writable } from 'node:stream'
import { setImmediate as nextTurn } from 'node:timers/promises'
import fc from 'fast-check'
import { LiveStreams } from '../../dist/node/http/live-streams.js'

function newReply() {
  const reply = { written: '', hijack: () => reply, code: (status) => (reply.status = status) }
  const write = (chunk, _encoding, done) => done(void (reply.written += chunk))
  reply.raw = Object.assign(new Writable({ write }), { writeHead() {} })
  return reply
}

const eventsIn = ({ written }) =>
  Array.from(written.matchAll(/id: \w+\.(\d+)\ndata: (.*)/g), ([, place, data]) => ({ place, data }))

describe('live streams', () => {
  let streams
  beforeEach(() => (streams = new LiveStreams()))
  afterEach(() => streams.close())

  it('give each event once and in order, wherever connections break', () => {
    const connection = fc.record({ during: fc.nat(4), lost: fc.nat(4), away: fc.nat(2), isNoticed: fc.boolean() })
    const property = fc.asyncProperty(fc.array(connection, { maxLength: 5 }), async (connections) => {
      const stream = streams.begin(60_000)
      const received = []
      let sent = 0
      const push = (count) => Array.from({ length: count }, () => stream.push('progress', sent++))
      const resume = (reply = newReply()) => {
        assert.ok(streams.resume(reply, { stream: stream.id, place: received.at(-1)?.place ?? '0' }))
        return reply
      }
      for (const { during, lost, away, isNoticed } of connections) {
        const reply = resume()
        push(during)
        await nextTurn()
        received.push(...eventsIn(reply).slice(0, lost === 0 ? undefined : -lost))
        if (isNoticed) reply.raw.destroy()
        await nextTurn()
        push(away)
      }
      stream.end('result', sent++)
      const last = resume()
      await nextTurn()
      const all = [...received, ...eventsIn(last)].map(({ data }) => Number(data))
      assert.deepEqual(all, [...Array(sent).keys()])
    })
    return fc.assert(property, { seed: 1, numRuns: 100 })
  })

  it('are limited in number, and the oldest that have ended make room', () => {
    const open = Array.from({ length: 4096 }, () => streams.begin(0))
    assert.throws(() => streams.begin(0), { status: 429 })
    open[0].end('result', 1)
    const large = 'x'.repeat(2 ** 24)
    for (const stream of open.slice(1, 9)) stream.end('result', large)
    assert.deepEqual([streams.find(open[0].id), streams.find(open[8].id)], [undefined, open[8]])
    assert.ok(streams.begin(0))
  })
})
