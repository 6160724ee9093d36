import { ReachError } from 'agent-reach'

export const description =
  'The model at the end of a chain of three falters, fails, then throttles. Retries do not snowball.'

const OUTAGE_SECONDS = 6
const THROTTLE_MS = 4000

export default async function (net, { load, expect }) {
  let health = 'well'
  let retries = 0
  let firstTries = 0
  const runs = { gateway: 0, planner: 0, model: 0 }
  const relay = (own, next) => (node) =>
    node.provide(own, { idempotent: true }, (question, ctx) => {
      runs[node.name]++
      return ctx.call(next, question)
    })
  await net.add('gateway', relay('chat.answer', 'plan.make'))
  await net.add('planner', relay('plan.make', 'model.complete'))
  await net.add('model', (node) =>
    node.provide('model.complete', { idempotent: true }, async (_question, ctx) => {
      runs.model++
      if (ctx.attempt > 1) retries++
      const isUnlucky = health === 'faltering' && (ctx.attempt > 1 || ++firstTries % 2 === 0)
      if (health === 'failing' || isUnlucky) throw new Error('500 Internal Server Error')
      if (health === 'throttling') {
        throw new ReachError('RATE_LIMITED', '429 Too Many Requests', { outcome: 'not-run', retryAfterMs: 1000 })
      }
      await node.sleep(20)
    })
  )
  const users = [await net.add('user-1'), await net.add('user-2')]
  await net.converged()
  const questions = load({ from: users, capability: 'chat.answer', perSecond: 60 })
  await net.sleep(3000)

  /** Gives when that began and ended, and how often the model was asked meanwhile. */
  async function modelIs(state, forMs) {
    const [from, runsBefore] = [net.now, runs.model]
    health = state
    await net.sleep(forMs)
    return { from, to: net.now, asked: runs.model - runsBefore }
  }

  net.note('The model fails half the questions. Three attempts at each of three hops would be 27 requests for each.')
  const faltering = await modelIs('faltering', OUTAGE_SECONDS * 1000)
  net.note('The model fails every request.')
  const outage = await modelIs('failing', OUTAGE_SECONDS * 1000)
  net.note('The model recovers.')
  const recovery = await modelIs('well', 4000)
  net.note('The model answers 429, and asks for a second of peace each time.')
  const throttle = await modelIs('throttling', THROTTLE_MS)
  net.note('The model takes requests again.')
  await modelIs('well', 4000)
  const all = await questions.stop()

  const during = ({ from, to }) => questions.between(from, to)
  const asked = during(outage).calls.length
  // The planner's budget holds 100 retries, and gains one for every ten calls and five each second.
  const budget = Math.ceil(100 + (during(faltering).calls.length + asked) / 10 + 5 * 2 * OUTAGE_SECONDS)
  // The last to come wait for the model, and are answered.
  expect.atLeast('Questions fail during the outage', during(outage).failed.length, Math.floor(0.6 * asked))
  expect.atMost('The breaker spares a model that only fails', outage.asked, Math.floor(asked / 5))
  expect.atLeast('The planner does retry', retries, 50)
  expect.atMost('Retries at the model stay within one budget', retries, budget)
  expect.equal('Nothing is retried further up the chain', runs.gateway + runs.planner - 2 * all.calls.length, 0)
  expect.equal('No question fails once the model has recovered', questions.between(recovery.from).failed.length, 0)
  expect.atMost('A throttling model is asked no more than a well one', throttle.asked, during(throttle).calls.length)
  expect.withinMs('Throttled questions are answered soon after', during(throttle).slowestMs, THROTTLE_MS + 3000)
}
