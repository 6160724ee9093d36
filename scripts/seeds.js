// Runs random workloads among random faults in the simulator, one for each seed, and checks every promise.
import { InvalidArgumentError, program } from 'commander'
import { describeViolations } from '../dist/src/testing/checker/check.js'
import { createSimulation } from '../dist/src/testing/index.js'
import { runRandomScenario, SEARCH_RECORDING } from '../dist/src/testing/search/run-seed.js'
import { transcript } from '../dist/src/testing/search/transcript.js'

const PROGRESS_EVERY = 500

function positiveInteger(text) {
  if (!/^[1-9]\d{0,14}$/.test(text)) throw new InvalidArgumentError('Expected a whole number from 1 up.')
  return Number(text)
}

program
  .name('npm run seeds --')
  .argument('[count]', 'how many seeds to run', positiveInteger, 1000)
  .option('--from <seed>', 'the first seed', positiveInteger, 1)
  .option('--keep-going', 'go on after a seed has failed')
  .parse()
const [count] = program.processedArgs
const { from, keepGoing } = program.opts()

const totals = { seeds: 0, failed: 0, calls: 0, tasks: 0, events: 0, faults: 0, excused: 0 }
let seed = from
let net

function reportFailure(cause, violations = []) {
  totals.failed++
  process.exitCode = 1
  console.log(`Seed ${seed} failed:\n${cause}\n\n${transcript(net.history, violations)}\n`)
  console.log(`Replay it with: npm run seeds -- 1 --from ${seed}\n`)
}

// What a node throws from a timer or leaves unhandled would otherwise end the run with no word of the seed.
process.on('uncaughtException', (error) => {
  reportFailure(error.stack)
  process.exit()
})

const startedAt = performance.now()
for (; seed < from + count && (keepGoing || totals.failed === 0); seed++) {
  net = await createSimulation({ seed, record: SEARCH_RECORDING })
  try {
    const { ok, violations, excused } = await runRandomScenario(net)
    totals.excused += excused.length
    if (!ok) reportFailure(describeViolations(violations), violations.slice(0, 1))
  } catch (error) {
    reportFailure(error.stack)
  }
  totals.calls += net.history.totals.calls
  totals.tasks += net.history.tasks.length
  totals.events += net.history.published.length
  totals.faults += net.history.faults.length
  if (++totals.seeds % PROGRESS_EVERY === 0) console.error(`${totals.seeds} of ${count}`)
}

const seconds = ((performance.now() - startedAt) / 1000).toFixed(1)
console.log(
  `Ran ${totals.seeds} in ${seconds} s, and ${totals.failed} failed. They held ${totals.calls} calls, ` +
    `${totals.tasks} sends and replays, ${totals.events} events, ` +
    `${totals.faults} faults and mendings, and ${totals.excused} cases within the stated limits.`
)
