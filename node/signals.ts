import { constants } from 'node:os'

/** Under `npm` or `npx`, one Ctrl-C arrives twice: from the terminal, and passed on by the parent. */
const ECHO_MS = 250

/** Aborts on the first signal to stop, so that the command can end in good order. A second one exits at once. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController()
  let firstAt: number | undefined
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      firstAt ??= performance.now()
      if (performance.now() - firstAt > ECHO_MS) process.exit(128 + constants.signals[name])
      controller.abort()
    })
  }
  return controller.signal
}
