// Whole runs of the `reach` program, from the start of its process to the exit.
import { once } from 'node:events'
import { text } from 'node:stream/consumers'
import { median } from 'simple-statistics'
import { PROGRAM } from '../harness/lab.js'
import { atMost, figure, table, verdict } from './format.js'

const INPUT = { text: 'hello' }

const commands = {
  node: { label: 'Node.js alone', args: ['-e', 'console.log(1)'], isRight: (output) => output === '1\n' },
  help: {
    label: '`reach --help`',
    args: [PROGRAM, '--help'],
    isRight: (output) => output.startsWith('Usage: reach'),
    mostMs: 150
  },
  call: {
    label: '`reach call`',
    args: [PROGRAM, 'call', 'echo', JSON.stringify(INPUT), '--no-config'],
    isRight: (output) => JSON.parse(output).text === INPUT.text,
    mostMs: 1000
  }
}

async function time(lab, { label, args, isRight }) {
  const start = performance.now()
  const child = lab.spawn(process.execPath, args, { env: lab.env, stdio: ['ignore', 'pipe', 'inherit'] })
  const [output, [code]] = await Promise.all([text(child.stdout), once(child, 'exit')])
  if (code !== 0 || !isRight(output)) throw new Error(`${label} exited with ${code}, and printed: ${output}`)
  return performance.now() - start
}

export const cli = {
  async measure(lab, { rounds }) {
    await lab.pair('reach')
    const results = {}
    for (const [name, command] of Object.entries(commands)) {
      const samples = []
      for (let round = 0; round < rounds; round++) samples.push(await time(lab, command))
      const ms = median(samples)
      results[name] = { ms, rounds: samples, must: command.mostMs && atMost(ms, command.mostMs, 'ms') }
    }
    return results
  },

  render: (results) =>
    table(
      ['', 'start to exit, median', 'must reach'],
      Object.entries(results).map(([name, { ms, must }]) => [
        commands[name].label,
        `${figure(ms)} ms`,
        must && verdict(must)
      ])
    )
}
