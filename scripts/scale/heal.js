/** Splits of a fleet, and how soon after each there is one view again. */
import { setTimeout as sleep } from 'node:timers/promises'
import { InvalidArgumentError } from 'commander'
import { report, reportTimes, reportWork } from './report.js'

/** A split of 20 s ends just as its nodes suspect each other. One of 150 s outlasts the bytes that were held. */
export const SPLITS = ['10', '20', '40', '40-reset', '40-renewed', '40-minority', '150']
/** By then no node may list any on the other side. */
const PARTED_AFTER_SECONDS = 40
const MINORITY = 0.05

export function parseSplits(text) {
  const splits = text.split(',')
  if (splits.every((split) => /^[1-9]\d{0,4}(-reset|-renewed|-minority)*$/.test(split))) return splits
  throw new InvalidArgumentError('Expected splits such as 30,40-reset,40-renewed-minority.')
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
    const mustPart = (length >= PARTED_AFTER_SECONDS && !traits.includes('minority')) || resets
    report(`${what}: views parted by`, `${Math.floor(100 * parted)}%`, mustPart ? 'wholly' : undefined, parted === 1)
    const end = await fleet.totals()
    await fleet.heal()
    reportTimes(`${what}: heals to one view`, [await fleet.settleSince(end.at)], 10_000)
    reportWork('the split', start, end)
    reportWork('the heal, and the quiet after it', end, await fleet.totals())
  }
}
