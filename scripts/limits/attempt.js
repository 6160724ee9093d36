/** One side of one limit, on real nodes. A third node calls the provider all the while, and must always be answered. */
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { HiddenTeam } from '../../test/relay/hidden-team.js'
import { seconds } from '../scale/report.js'
import { refusals, step } from './parts.js'
import { trials } from './trials.js'

const [name, side, refusalMs] = process.argv.slice(2)
const { [side]: size, attempt, refusal, most } = trials[name]

const team = new HiddenTeam()
const [provider, caller, bystander] = [
  await team.create({ name: 'provider' }),
  await team.create({ name: 'caller' }),
  await team.create({ name: 'bystander' })
]
provider.provide('echo', (input) => input)
await Promise.all([caller, bystander].map((node) => node.call('echo', 0, { waitForProvider: true })))

let slowestMs = 0
async function standBy() {
  const calledAt = performance.now()
  assert.equal(await bystander.call('echo', 1), 1)
  slowestMs = Math.max(slowestMs, performance.now() - calledAt)
}
void (async () => {
  for (;;) await sleep(20).then(standBy)
})()

async function judge() {
  const trying = step(() => attempt(size, { team, provider, caller }))
  if (most !== undefined) {
    const reached = await trying
    const [least, utmost] = side === 'below' ? [size, size] : [trials[name].below, most]
    assert.ok(reached >= least && reached <= utmost, `${reached} got through, not ${least} to ${utmost}`)
    return side === 'below' ? 'works' : `held to ${reached.toLocaleString('en-US')}`
  }
  if (!refusal) {
    assert.equal(await trying, side === 'below')
    return side === 'below' ? 'works' : 'done without'
  }
  if (side === 'below') return trying.then(() => 'works')
  const [code, message] = refusal
  await assert.rejects(trying, { code, message })
  return String(code)
}

const startedAt = performance.now()
const outcome = await judge()
const tookMs = performance.now() - startedAt
await standBy()
const slowestRefusalMs = Math.round(refusals.slowestMs ?? 0)
assert.ok(slowestRefusalMs <= Number(refusalMs), `A refusal took ${slowestRefusalMs} ms, and may take ${refusalMs}.`)
const summary = refusals.slowestMs === undefined ? outcome : `${outcome} within ${slowestRefusalMs} ms`
const peak = Math.round(process.resourceUsage().maxRSS / 1024)
console.log(`${summary.padEnd(34)} ${seconds(tookMs)} in all; ${peak} MiB; other calls within ${seconds(slowestMs)}`)
process.exit()
