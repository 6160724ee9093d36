export const description = 'The only seed is killed. The team works on, and a newcomer gets in once it is replaced.'

export default async function (net, { load, expect }) {
  const worker = (node) => node.provide('page.fetch', { idempotent: true }, () => node.sleep(20))
  // Every later node joins through the first.
  const seed = await net.add('seed', worker)
  const workers = [await net.add('worker-1', worker), await net.add('worker-2', worker)]
  const caller = await net.add('caller')
  await net.converged()
  const fetches = load({ from: caller, capability: 'page.fetch', perSecond: 40 })
  await net.sleep(3000)

  net.note('The seed is killed.')
  await seed.crash()
  expect.withinMs('The seed is gone from every view', await net.converged(), 10_000)
  await net.sleep(2000)

  net.note('A worker gains a capability.')
  workers[0].provide('page.render', () => 'rendered')
  expect.withinMs('News spreads with no seed', await net.converged(), 3000)
  await net.sleep(2000)

  net.note('A worker restarts, and has only its disk to find the team by.')
  await workers[1].restart()
  expect.withinMs('A restarted member gets back in with no seed', await net.converged(), 10_000)
  await net.sleep(2000)

  net.note("A newcomer starts, and knows only the seed's address.")
  const newcomer = await net.add('newcomer', (node) => node.provide('page.index', () => 'indexed'))
  await net.sleep(5000)
  const others = (await newcomer.find()).filter(({ name }) => name !== 'page.index')
  expect.equal('The newcomer is alone while there is no seed', others.length, 0)

  net.note('A new machine, with a new ID and no memory, takes the address.')
  await seed.restart({ disk: 'empty' })
  expect.withinMs('The new seed brings the newcomer and the team together', await net.converged(), 10_000)
  expect('The team can call the newcomer', (await caller.call('page.index')) === 'indexed')
  await net.sleep(2000)

  const fetched = await fetches.stop()
  expect.equal('No call fails', fetched.failed.length, 0)
  expect.withinMs('No call waits for the seed', fetched.slowestMs, 4000)
}
