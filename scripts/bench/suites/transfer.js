// Small calls at a steady pace, while a value of the largest size goes to the same peer and back, over and over.
import { median } from 'simple-statistics'
import { LARGEST } from '../harness/payloads.js'
import { profilerFlags } from './comparison.js'
import { atMost, figure, table, targetTable } from './format.js'

const small = { payload: 'text', size: 256, everyMs: 2 }
const large = { size: LARGEST, inFlight: 1 }
const loads = { nothing: undefined, bytes: { ...large, payload: 'bytes' }, text: { ...large, payload: 'text' } }

export const transfer = {
  async measure(lab, options) {
    const { seconds, rounds } = options
    const { client } = await lab.pair('reach', { execArgv: (role) => profilerFlags('reach', role, options) })
    const beside = {}
    for (const [name, load] of Object.entries(loads)) {
      const samples = []
      for (let round = 0; round <= rounds; round++)
        samples.push(await client.ask('pace', { ...small, beside: load, seconds }))
      samples.shift() // round 0 warms up
      const middle = (field) => median(samples.map((sample) => sample[field] ?? 0))
      beside[name] = {
        p50: middle('p50'),
        p99: middle('p99'),
        echoesPerSecond: middle('besidePerSecond'),
        rounds: samples
      }
    }
    const p99 = Math.max(beside.bytes.p99, beside.text.p99)
    const target = atMost(p99, 50, 'ms')
    return { beside, p99, must: target, goal: target }
  },

  render: (result) =>
    `${targetTable('p99 of small calls beside 16 MiB, the worse of bytes and text', `${figure(result.p99)} ms`, result)}\n\n` +
    table(
      ['beside', 'p50, ms', 'p99, ms', '16 MiB echoes per s'],
      Object.entries(result.beside).map(([name, row]) => [name, ...[row.p50, row.p99, row.echoesPerSecond].map(figure)])
    )
}
