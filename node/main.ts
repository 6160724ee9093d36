#!/usr/bin/env node
import { CommanderError } from 'commander'
import { describeFailure, ExitCode, exitCodeFor, failureAsJson, UsageError } from './failure.ts'
import { createProgram } from './program.ts'
import { note } from './terminal.ts'

for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    // A reader that has seen enough, such as `head`, is no failure.
    if (error.code === 'EPIPE') return
    if (stream === process.stdout) note(`error: Cannot write the output: ${error.message}`)
    process.exitCode = ExitCode.failed
  })
}

// A node's problems come as warnings, also while it starts. Node's own printer would pass a peer's text on unescaped.
process.removeAllListeners('warning').on('warning', (warning) => note(`warning: ${warning.message}`))

const ownArguments = process.argv.slice(2, process.argv.includes('--') ? process.argv.indexOf('--') : undefined)
const asJson = ownArguments.includes('--json')

// The process ends by itself, since `process.exit` would cut off output that a pipe has yet to take.
try {
  // Commander quotes the arguments in its errors, and a script may have taken those from a peer.
  await createProgram((text) => asJson || note(...text.trimEnd().split('\n'))).parseAsync()
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : ExitCode.usage
    if (asJson && error.exitCode !== 0) note(failureAsJson(new UsageError(error.message.replace(/^error: /, ''))))
  } else {
    note(...(asJson ? [failureAsJson(error)] : describeFailure(error)))
    process.exitCode = exitCodeFor(error)
  }
}
