export const description = "A worker's replies vanish while requests still reach it, and then the other way round."

export default async function (net, { load, expect }) {
  const mailed = []
  const translator = (node) => node.provide('text.translate', { idempotent: true }, () => node.sleep(20))
  await net.add('spare', translator)
  const worker = await net.add('worker', (node) => {
    translator(node)
    node.provide('mail.send', (mail) => void mailed.push({ mail, at: net.now }))
  })
  const caller = await net.add('caller')
  const bystander = await net.add('bystander')
  await net.converged()

  const translations = load({ from: caller, capability: 'text.translate', perSecond: 30 })
  // Only the worker sends mail, so mail has to wait for the link.
  const mails = load({ from: caller, capability: 'mail.send', perSecond: 10, options: { waitForProvider: true } })
  const others = load({ from: bystander, capability: 'text.translate', perSecond: 10, options: { to: 'worker' } })
  await net.sleep(3000)

  /** Gives the number of mails that reached the worker's handler well after the block began. */
  async function blockForAWhile(from, to) {
    const blockedAt = net.now
    net.block(from, to)
    await net.sleep(8000)
    const arrived = mailed.filter(({ at }) => at > blockedAt + 500).length
    net.unblock(from, to)
    await net.sleep(6000)
    return arrived
  }

  net.note('Replies vanish. The caller cannot tell whether its mail was sent.')
  expect.atLeast('Requests still arrive while replies vanish', await blockForAWhile(worker, caller), 1)
  net.note('Requests vanish.')
  expect.equal('No request arrives while requests vanish', await blockForAWhile(caller, worker), 0)

  const [translated, sent, bystanders] = await Promise.all([translations.stop(), mails.stop(), others.stop()])
  expect.equal('No translation fails', translated.failed.length, 0)
  expect.withinMs('Translations move to the spare', translated.slowestMs, 4000)
  expect.equal('No mail fails: each waits for the link', sent.failed.length, 0)
  expect.equal('Each mail is sent exactly once', mailed.length, sent.calls.length)
  expect.equal("None of the bystander's calls to the worker fails", bystanders.failed.length, 0)
  expect.withinMs('The bystander is not held up', bystanders.slowestMs, 2000)
}
