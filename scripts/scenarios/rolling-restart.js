export const description = 'Four busy replicas are upgraded one by one. No call fails, and none runs twice.'

export default async function (net, { load, expect }) {
  let release = 'old'
  let charges = 0
  const busy = new Map()
  const caller = await net.add('caller')
  const replicas = []
  for (const name of ['billing-1', 'billing-2', 'billing-3', 'billing-4']) {
    // The set-up runs at each start, so a restart picks up the new release.
    const setUp = (node) => {
      const version = release
      busy.set(name, 0)
      node.provide('card.charge', async () => {
        const receipt = ++charges
        busy.set(name, busy.get(name) + 1)
        await node.sleep(800)
        busy.set(name, busy.get(name) - 1)
        return { receipt, version, replica: name }
      })
    }
    replicas.push(await net.add(name, { agent: 'billing' }, setUp))
  }
  await net.converged()
  const first = await caller.call('card.charge', 'invoice 7', { key: 'invoice-7' })
  const traffic = load({ from: caller, capability: 'card.charge', perSecond: 40 })
  await net.sleep(3000)

  net.note('The upgrade begins. Each replica drains, stays down for a second, and starts again.')
  release = 'new'
  let drained = 0
  for (const replica of replicas) {
    if (busy.get(replica.name) > 0) drained++
    await replica.stop()
    await net.sleep(1000)
    await replica.restart()
    await net.converged()
    await net.sleep(2000)
  }

  net.note('The upgrade is over.')
  const upgradedAt = net.now
  await net.sleep(3000)
  const all = await traffic.stop()
  const again = await caller.call('card.charge', 'invoice 7', { key: 'invoice-7' })
  const upgraded = traffic.between(upgradedAt).ok.filter(({ result }) => result.version === 'new')

  expect.equal('Every replica was stopped in the middle of work', drained, replicas.length)
  expect.equal('No call fails', all.failed.length, 0)
  expect.withinMs('No call waits for a replica to come back', all.slowestMs, 2500)
  expect.equal('Each call is charged exactly once', charges, all.calls.length + 1)
  expect.equal('Every replica serves the new release', new Set(upgraded.map(({ result }) => result.replica)).size, 4)
  expect('A key from before the upgrade still gives its first receipt', again.receipt === first.receipt)
}
