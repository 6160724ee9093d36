// A whole run of the `reach` program for each piece of work.
import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { operationsOf } from './work.js'

export function connect({ program }) {
  function run(args, input) {
    const running = promisify(execFile)(process.execPath, [program, ...args, '-', '--no-config'], {
      maxBuffer: 2 ** 26
    })
    running.child.stdin.end(JSON.stringify(input))
    return running
  }
  const operations = operationsOf({
    call: async (name, input) => JSON.parse((await run(['call', name], input)).stdout),
    // The first line is the task's id.
    send: async (name, input) => JSON.parse((await run(['send', '--follow', name], input)).stdout.replace(/.*/, '')),
    async stream(name, input, onChunk) {
      for (const line of (await run(['call', name], input)).stderr.trim().split('\n')) onChunk(JSON.parse(line))
    }
  })
  return { operations }
}
