export const description = 'Sixteen times, one of eight workers is killed or leaves, and a new one joins.'

const WORKERS = 8
const REPLACEMENTS = 16

export default async function (net, { load, expect }) {
  const callers = [await net.add('caller-1'), await net.add('caller-2')]
  const workers = new Set()
  let hired = 0
  async function hire(options) {
    const name = `worker-${++hired}`
    const setUp = (node) =>
      node.provide('image.resize', { idempotent: true }, async () => {
        await node.sleep(200)
        return name
      })
    workers.add(await net.add(name, { agent: 'worker', ...options }, setUp))
  }
  while (workers.size < WORKERS) await hire()
  await net.converged()
  const jobs = load({ from: callers, capability: 'image.resize', perSecond: 50 })
  await net.sleep(3000)

  net.note('The churn begins. Three in four are killed, and every other newcomer takes over a dead address.')
  for (let round = 1; round <= REPLACEMENTS; round++) {
    const leaver = net.random.pick([...workers])
    workers.delete(leaver)
    await (round % 4 === 0 ? leaver.stop() : leaver.crash())
    await hire(round % 2 === 1 ? { addressOf: leaver } : {})
    await net.sleep(net.random.between(500, 1500))
  }

  net.note('The churn ends.')
  expect.withinMs('Every view lists just the living', await net.converged(), 10_000)
  const settledAt = net.now
  await net.sleep(4000)
  const all = await jobs.stop()

  const lost = net.history.runs.filter(({ end }) => !end)
  const serving = new Set(jobs.between(settledAt).ok.map(({ result }) => result))
  expect.atLeast('Jobs were lost with their workers', lost.length, 1)
  expect.equal('No call fails', all.failed.length, 0)
  expect.withinMs('Lost jobs start again elsewhere', all.slowestMs, 4000)
  expect.equal('Every living worker gets work', serving.size, WORKERS)
}
