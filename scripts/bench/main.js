import { availableParallelism, cpus } from 'node:os'
import { withLab } from './harness/lab.js'
import { readOptions } from './options.js'
import { suites } from './suites/index.js'

export async function main() {
  const options = readOptions()
  const machine = { node: process.version, cores: availableParallelism(), cpu: cpus()[0]?.model }
  const print = (text) => options.json || console.log(`${text}\n`)
  print(`Node ${machine.node}, ${machine.cores} cores, ${machine.cpu}. Only ratios within one run mean anything.`)

  const results = {}
  for (const [name, cases] of options.plan) {
    console.error(`measuring ${name}`)
    results[name] = await withLab((lab) => suites[name].measure(lab, { ...options, suite: name, cases }))
    print(`## ${name}\n\n${suites[name].render(results[name])}`)
  }
  const { seconds, rounds } = options
  if (options.json) console.log(JSON.stringify({ machine, seconds, rounds, results }, null, 2))
}
