#!/usr/bin/env node
import { note } from './terminal.ts'

/** Their code is listed in scripts/bundle.js. */
const SHORT_LIVED = /^(?:call|send|tasks?|dead|ls|find|peers|trace|explain)$/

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

const args = process.argv.slice(2)
const isShortLived = SHORT_LIVED.test(args[0] ?? '') && !args.includes('--help')
const { run } = await (isShortLived ? import('./run-short.ts') : import('./run.ts'))
// The process ends by itself, since `process.exit` would cut off output that a pipe has yet to take.
await run(args)
