export const description = 'Two teams share one capability and are cut apart. Tasks wait, and a withdrawn grant holds.'

export default async function (net, { load, expect }) {
  const booked = []
  const ledger = (node) => {
    node.provide('order.book', (order) => void booked.push(order))
    node.provide('price.quote', { idempotent: true }, () => 'bank')
    node.provide('payroll.run', () => 'paid')
  }
  const bank = [await net.add('bank-seed', { team: 'bank' }), await net.add('ledger', { team: 'bank' }, ledger)]
  const quoter = (node) => node.provide('price.quote', { idempotent: true }, () => 'store')
  const store = [await net.add('quoter', { team: 'store' }, quoter), await net.add('shop', { team: 'store' })]
  const shop = net.node('shop')
  const isDenied = (capability) =>
    shop.call(capability).then(
      () => false,
      ({ code }) => code === 'DENIED'
    )

  net.note('The teams add each other. The bank grants two of its three capabilities.')
  await net.federate('bank', 'store')
  await net.grant({ from: 'bank', to: 'store', capabilities: ['order.book', 'price.quote'] })
  await net.converged()
  expect('What was granted answers', (await shop.call('bank/price.quote')) === 'bank')
  expect('What was not is denied', await isDenied('bank/payroll.run'))

  const quotes = load({ from: ['shop'], capability: 'price.quote', perSecond: 20 })
  const tasks = []
  const order = async (count) => {
    for (let left = count; left > 0; left--) {
      tasks.push(await shop.send('bank/order.book', tasks.length))
      await net.sleep(500)
    }
  }
  await order(6)

  net.note('The teams are cut apart, in silence. The shop goes on ordering, and restarts.')
  net.partition([bank, store])
  await order(40)
  expect.equal("The shop has dropped the bank's capabilities from its view", (await shop.find('order.book')).length, 0)
  const quoted = await quotes.stop()
  await shop.restart()
  await net.withdraw({ from: 'bank', to: 'store', capabilities: ['price.quote'] })

  net.note('The teams are joined again. Meanwhile the bank has withdrawn one grant.')
  const healedAt = net.now
  net.heal()
  await net.until(Promise.all(tasks.map((task) => task.result())))
  expect.withinMs('The orders that waited are booked', net.now - healedAt, 10_000)
  expect('The withdrawn grant is denied', await isDenied('bank/price.quote'))

  const quotedByBank = net.history.runs.filter(({ capability }) => capability === 'bank/price.quote')
  expect.equal("None of the store's own quotes fails", quoted.failed.length, 0)
  expect.equal('Only the call that named the bank was quoted there', quotedByBank.length, 1)
  expect.equal('Every order is booked', new Set(booked).size, tasks.length)
  expect.equal('No order is booked twice', booked.length, tasks.length)
}
