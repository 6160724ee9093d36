/** Splits of a fleet, and how soon after each there is one view again. */
import { setTimeout as sleep } from 'node:timers/promises'
import { InvalidArgumentError } from 'commander'
import { report, reportTimes, reportWork, seconds } from './report.js'

/** A split of 20 s ends just as its nodes suspect each other. One of 150 s outlasts the bytes that were held. */
export const SPLITS = ['10', '20', '40', '40-reset-parted', '40-renewed', '40-minority', '150-parted']
const MINORITY = 0.05

export function parseSplits(text) {
  const splits = text.split(',')
  if (splits.every((split) => /^[1-9]\d{0,4}(-reset|-renewed|-minority|-parted)*$/.test(split))) return splits
  throw new InvalidArgumentError('Expected splits such as 30,40-reset-parted,40-renewed-minority.')
}

export async function heal(fleet, { splits }) {
  for (const split of splits) {
    const [length, ...traits] = split.split('-')
    const resets = traits.includes('reset')
    const what = [
      `a ${resets ? 'resetting' : 'silent'} split of ${length} s`,
      ...traits.filter((trait) => trait !== 'reset')
    ].join(', ')
    const start = await fleet.totals()
    const sides = await fleet.split({ resets, ...(traits.includes('minority') && { share: MINORITY }) })
    if (traits.includes('renewed')) await fleet.askAll('renew')
    await sleep(start.at + length * 1000 - Date.now())
    const parted = await fleet.partedShare(sides)
    report(`${what}: views parted by`, `${Math.floor(100 * parted)}%`)
    // No time is promised for parting, but a heal from views with nothing in common needs it to have happened.
    if (traits.includes('parted')) {
      const partedMs = await fleet.partSince(start.at, sides)
      report(`${what}: ends, wholly parted, at`, seconds(partedMs), 'they part', partedMs < Infinity)
    }
    const end = await fleet.totals()
    await fleet.heal()
    reportTimes(`${what}: heals to one view`, [await fleet.settleSince(end.at)], 10_000)
    reportWork('the split', start, end)
    reportWork('the heal, and the quiet after it', end, await fleet.totals())
  }
}
