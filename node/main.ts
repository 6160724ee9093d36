#!/usr/bin/env node
import { run } from './run.ts'
import { note } from './terminal.ts'

for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    // A reader that has seen enough, such as `head`, is no failure.
    if (error.code === 'EPIPE') return
    if (stream === process.stdout) note(`error: Cannot write the output: ${error.message}`)
    process.exitCode = 1
  })
}

// A node's problems come as warnings, also while it starts. Node's own printer would pass a peer's text on unescaped.
process.removeAllListeners('warning').on('warning', (warning) => note(`warning: ${warning.message}`))

// The process ends by itself, since `process.exit` would cut off output that a pipe has yet to take.
await run(process.argv.slice(2))
