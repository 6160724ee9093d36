// Measures a team at scale, and prints each figure beside its target.
import { cpus, totalmem } from 'node:os'
import { Argument, program } from 'commander'
import { from } from '../whole-number.js'
import { capabilities } from './capabilities.js'
import { churn } from './churn.js'
import { Fleet } from './fleet.js'
import { parseSplits, SPLITS } from './heal.js'
import { longSplit } from './long-split.js'
import { fleetCases } from './real.js'
import { replacements } from './replacements.js'

const ownCases = { churn, replacements, 'long-split': longSplit, capabilities }
const names = [...Object.keys(fleetCases), ...Object.keys(ownCases)]

const listFrom = (least) => (text) => text.split(',').map(from(least))

program
  .name('npm run scale --')
  .addArgument(new Argument('[case...]', 'what to measure; all of them by default').choices(names))
  .option('--nodes <count>', 'real nodes', from(10), 200)
  .option('--processes <count>', 'processes that share the real nodes', from(1), 4)
  .option('--trials <count>', 'for capability and kill; the worst counts', from(1), 5)
  .option('--watch <seconds>', 'how long departures watches', from(1), 300)
  .option(
    '--splits <split,...>',
    'for heal: each in seconds, then any of -reset, -renewed, -minority and -parted (held until views have wholly parted)',
    parseSplits,
    SPLITS
  )
  .option('--sizes <count,...>', 'smaller teams that idle measures on the way', listFrom(2), [20, 50, 100])
  .option('--window <seconds>', 'how long idle measures each size', from(1), 60)
  .option('--simulated <count>', 'simulated nodes for churn', from(10), 2000)
  .option('--churn <minutes>', 'how long churn replaces 1% of the nodes a minute', from(1), 1)
  .option('--replacements <count>', 'nodes replaced', from(10), 10_000)
  .option('--hours <count>', 'how long the partition of long-split lasts', from(1), 3)
  .option('--capabilities <count>', 'capabilities in the large catalog', from(10), 10_000)
  .parse()
const chosen = program.args.length > 0 ? program.args : names
const options = program.opts()

const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`
console.log(`${cpus().length} x ${cpus()[0].model}, ${memory}, ${process.platform}, Node.js ${process.version}\n`)

const onFleet = chosen.filter((name) => name in fleetCases)
if (onFleet.length > 0) {
  await Fleet.use(options, async (fleet) => {
    const start = onFleet.includes('idle') ? 'idle' : 'converge'
    for (const name of new Set([start, ...onFleet])) await fleetCases[name](fleet, options)
  })
}
for (const name of chosen) await ownCases[name]?.(options)
