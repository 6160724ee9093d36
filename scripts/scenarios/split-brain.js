export const description = 'Two sites lose each other for 30 s. Both keep serving, and no order is booked twice.'

export default async function (net, { load, expect }) {
  const booked = []
  const quoter = (node) => node.provide('price.quote', { idempotent: true }, () => node.sleep(20))
  const ledger = (node) =>
    node.provide('order.book', async (order) => {
      booked.push(order)
      await node.sleep(300)
    })
  const east = [await net.add('east-shop'), await net.add('east-quoter', quoter), await net.add('ledger', ledger)]
  const west = [await net.add('west-shop'), await net.add('west-quoter', quoter)]
  await net.converged()

  const shops = ['east-shop', 'west-shop']
  const keyOf = (order) => `order-${order}`
  const quotes = load({ from: shops, capability: 'price.quote', perSecond: 40 })
  const orders = load({
    from: shops,
    capability: 'order.book',
    perSecond: 12,
    options: (order) => ({ key: keyOf(order), timeoutMs: 5000 })
  })
  await net.sleep(3000)

  net.note('The sites are cut apart, in silence. Only the east has the ledger.')
  const splitAt = net.now
  net.partition([east, west])
  await net.sleep(15_000)

  net.note('The west gains a capability that the east cannot hear of.')
  net.node('west-quoter').provide('price.discount', () => 0.1)
  await net.sleep(15_000)
  expect.equal('The west has dropped the ledger from its view', (await west[0].find('order.book')).length, 0)
  expect.equal("The east does not know of the west's new capability", (await east[0].find('discount')).length, 0)

  net.note('The sites are joined again.')
  const healedAt = net.now
  net.heal()
  expect.withinMs('The two views become one', await net.converged(), 10_000)
  await net.sleep(3000)
  const [quoted, ordered] = await Promise.all([quotes.stop(), orders.stop()])

  net.note('Every order that failed is placed again, under its key.')
  await Promise.all(
    ordered.failed.map(({ node, index }) => net.node(node).call('order.book', index, { key: keyOf(index) }))
  )

  const failedAt = (shop) => orders.between(splitAt, healedAt).failed.filter(({ node }) => node === shop).length
  expect.equal('No quote fails, on either side', quoted.failed.length, 0)
  expect.withinMs('Quotes are routed round the split', quoted.slowestMs, 4000)
  expect.atLeast("The west's orders fail during the split", failedAt('west-shop'), 100)
  expect.equal("None of the east's orders fails", failedAt('east-shop'), 0)
  expect.equal('Every order is booked in the end', new Set(booked).size, ordered.calls.length)
  expect.equal('No order is booked twice', booked.length - new Set(booked).size, 0)
}
