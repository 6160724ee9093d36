export const description = 'The slow link to the only printer drops twelve times. Every job is printed exactly once.'

export default async function (net, { load, expect }) {
  const printed = []
  const office = await net.add('office')
  const printer = await net.add('printer', (node) =>
    node.provide('label.print', async (label) => {
      printed.push(label)
      await node.sleep(200)
    })
  )
  await net.converged()
  const slowLink = { latencyMs: 20, jitterMs: 20 }
  net.shape(slowLink)
  const jobs = load({ from: office, capability: 'label.print', perSecond: 30, options: { waitForProvider: true } })
  await net.sleep(3000)

  async function flap(options, longestMs) {
    for (let round = 0; round < 6; round++) {
      net.partition([[office], [printer]], options)
      await net.sleep(net.random.between(300, longestMs))
      // Healing lifts the slowness too.
      net.heal()
      net.shape(slowLink)
      await net.sleep(net.random.between(800, 1600))
    }
  }

  net.note('The link goes silent six times, for up to 4 s.')
  await flap({ reset: false }, 4000)
  // An address that refuses connections for 5 s counts as gone, and its calls end as unknown.
  net.note('The link is reset six times, and refuses connections for up to 1.5 s.')
  await flap({ reset: true }, 1500)

  net.note('The link stays up.')
  const steadyAt = net.now
  await net.sleep(7000)
  const all = await jobs.stop()

  const resent = net.history.calls.filter(({ sends }) => sends.length > 1)
  expect.atLeast('Jobs were cut off in flight, and asked after again', resent.length, 1)
  expect.equal('No job fails', all.failed.length, 0)
  expect.equal('Every label is printed', new Set(printed).size, all.calls.length)
  expect.equal('No label is printed twice', printed.length - new Set(printed).size, 0)
  expect.withinMs('Jobs are quick again 4 s after the last flap', jobs.between(steadyAt + 4000).slowestMs, 1500)
}
