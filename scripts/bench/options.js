import { resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { suites } from './suites/index.js'
import { systems } from './systems/index.js'

const systemNames = Object.keys(systems)
const casesOf = (suite) => suites[suite].cases ?? [suite]

const flags = {
  only: { type: 'string', default: systemNames.join() },
  case: {
    type: 'string',
    default:
      'echo,send,stream,events,transfer,sidecar,mcp,a2a,cli,join,failover,revoke,tracing,trace,relay,policy,routing,idle,level'
  },
  seconds: { type: 'string', default: '1' },
  rounds: { type: 'string', default: '5' },
  calls: { type: 'string', default: '1000000' },
  tasks: { type: 'string', default: '1000000' },
  profile: { type: 'string' },
  json: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' }
}

const describe = (suite) => (suites[suite].cases ? `${suite} (${casesOf(suite).join(', ')})` : suite)

const usage = `Usage: npm run bench -- [options]

  --only <a,b>     systems (default: all): ${systemNames.join(', ')}
  --case <a,b>     suites, or single cases of them (default: ${flags.case.default}):
                     ${Object.keys(suites)
                       .map(describe)
                       .join(`\n${' '.repeat(21)}`)}
  --seconds <n>    length of a round (default: ${flags.seconds.default})
  --rounds <n>     rounds of each case, fresh processes of join and cli, and revocations (default: ${flags.rounds.default})
                   shapes, fan, latency and ways take shorter rounds than these two say, and fewer
  --calls <n>      calls made by level (default: ${flags.calls.default})
  --tasks <n>      size of the backlog (default: ${flags.tasks.default})
  --profile <dir>  write CPU profiles of Agent-Reach in the suites that compare rates
  --json           print one JSON document in place of the tables`

export function readOptions() {
  const { values } = parseArgs({ options: flags })
  if (values.help) {
    console.log(usage)
    process.exit(0)
  }

  const names = (flag, known) => {
    const chosen = values[flag].split(',')
    const unknown = chosen.find((name) => !known.includes(name))
    if (unknown === undefined) return chosen
    throw new Error(`--${flag} has no "${unknown}". Choose from: ${[...new Set(known)].join(', ')}`)
  }
  const positive = (flag, { whole } = {}) => {
    const value = Number(values[flag])
    if (value > 0 && (whole ? Number.isInteger(value) : Number.isFinite(value))) return value
    throw new Error(`--${flag} must be a ${whole ? 'whole ' : ''}number above 0, not "${values[flag]}"`)
  }

  const only = names('only', systemNames)
  const everyCase = Object.keys(suites).flatMap((suite) => [suite, ...casesOf(suite)])
  const wanted = names('case', everyCase)
  const plan = Object.keys(suites)
    .filter((suite) => (suites[suite].systems ?? ['reach']).some((system) => only.includes(system)))
    .map((suite) => [suite, casesOf(suite).filter((name) => wanted.includes(suite) || wanted.includes(name))])
    .filter(([, cases]) => cases.length > 0)
  if (plan.length === 0) throw new Error(`--case ${values.case} does not apply to --only ${values.only}`)

  return {
    only,
    plan,
    seconds: positive('seconds'),
    rounds: positive('rounds', { whole: true }),
    calls: positive('calls', { whole: true }),
    tasks: positive('tasks', { whole: true }),
    profile: values.profile && resolve(values.profile),
    json: values.json
  }
}
