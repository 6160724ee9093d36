/** Runs real nodes for a long time under faults, then judges what they recorded. See docs/soak.md. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { Command } from 'commander'
import { from } from '../whole-number.js'
import { judge } from './judge.js'

/**
 * Namespaces of its own, which need no root. The kernel ends every process and removes every link in them when this
 * process ends, even by SIGKILL.
 */
const CONFINED = [
  ...['--pdeathsig', 'KILL', 'unshare'],
  ...['--map-root-user', '--net', '--pid', '--mount-proc', '--kill-child']
]

const options = new Command('npm run soak --')
  .option('--minutes <count>', 'how long the work and the faults go on', from(1), 75)
  .option('--processes <count>', 'each with one node', from(10, 250), 20)
  .option('--rate <count>', 'calls, tasks and events a second, over all the nodes', from(1), 10)
  .option('--seed <text>', 'decides the faults and the work, though not their timing', '1')
  .option('--out <folder>', 'a new folder for the records and the data folders; a temporary one by default')
  .option('--sabotage', 'has one node leak, repeat work and lose tasks, so that the verdict must fail')
  .option('--judge <folder>', 'runs nothing, and judges the records of an earlier run')
  .parse()
  .opts()

async function run() {
  const folder = options.out ? resolve(options.out) : mkdtempSync(join(tmpdir(), 'reach-soak-'))
  if (options.out) mkdirSync(folder)
  console.log(`The records go to ${folder}.`)
  const conductor = [
    process.execPath,
    join(import.meta.dirname, 'conductor.js'),
    JSON.stringify({ ...options, folder })
  ]
  const [code] = await once(spawn('setpriv', [...CONFINED, ...conductor], { stdio: 'inherit' }), 'exit')
  if (code !== 0) process.exit(1)
  return folder
}

await judge(options.judge ?? (await run()))
