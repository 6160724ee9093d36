import { CommanderError } from 'commander'
import { createProgram } from './program.ts'
import { note } from './terminal.ts'

/** Runs one command line. A failure is shown, and sets the process's exit code. */
export async function run(args: readonly string[]): Promise<void> {
  const asJson = args.slice(0, args.includes('--') ? args.indexOf('--') : undefined).includes('--json')
  // Commander quotes the arguments in its errors, and a script may have taken those from a peer.
  const writeError = (text: string) => asJson || note(...text.trimEnd().split('\n'))
  try {
    await createProgram(writeError).parseAsync(args, { from: 'user' })
  } catch (error) {
    const isShown = error instanceof CommanderError
    if (isShown && error.exitCode === 0) return
    const { describeFailure, exitCodeFor, failureAsJson, UsageError } = await import('./failure.ts')
    const failure = isShown ? new UsageError(error.message.replace(/^error: /, '')) : error
    if (asJson) note(failureAsJson(failure))
    else if (!isShown) note(...describeFailure(failure))
    process.exitCode = exitCodeFor(failure)
  }
}
