/** Tries the limits that the docs state, each in a process of its own with a cap on memory and time. Needs Linux. */
import { spawnSync } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { program } from 'commander'
import { from } from '../whole-number.js'
import { trials } from './trials.js'

program
  .name('npm run limits --')
  .argument('[words...]', 'tries only the limits whose names hold one of these')
  .option('--memory <MiB>', 'the most that each process may allocate', from(1), 3072)
  .option('--seconds <count>', 'the longest that each may take', from(1), 90)
  .option('--refusal-ms <count>', 'the longest that a refusal may take', from(1), 5000)
  .parse()
const { memory, seconds, refusalMs } = program.opts()
const isChosen = (name) => program.args.length === 0 || program.args.some((words) => name.includes(words))
const chosen = Object.keys(trials).filter(isChosen)
if (chosen.length === 0) program.error(`No limit has such a name. They are: ${Object.keys(trials).join('; ')}.`)

function attempt(name, side) {
  const folder = mkdtempSync(join(tmpdir(), 'reach-limits-'))
  const script = join(import.meta.dirname, 'attempt.js')
  const command = [`--data=${memory * 2 ** 20}`, process.execPath, script, name, side, refusalMs]
  const { status, signal, error, stdout, stderr } = spawnSync('prlimit', command, {
    env: { PATH: process.env.PATH, TMPDIR: folder },
    timeout: seconds * 1000,
    killSignal: 'SIGKILL',
    encoding: 'utf8'
  })
  rmSync(folder, { recursive: true })
  if (status === 0) return stdout.trim()
  process.exitCode = 1
  return `FAILED with ${error?.code ?? signal ?? status}\n${stderr}`
}

for (const name of chosen) {
  console.log(name)
  for (const side of ['below', 'above'])
    console.log(`  ${trials[name][side].toLocaleString('en-US').padStart(14)}  ${attempt(name, side)}`)
}
console.log(process.exitCode ? 'Some limits did not hold.' : `All ${chosen.length} limits held.`)
