import { constants } from 'node:os'
import { isatty } from 'node:tty'

/** Under `npm` or `npx`, one Ctrl-C arrives twice: from the terminal, and passed on by the parent. */
const ECHO_MS = 250

/**
 * Aborts on the first signal to stop, so that the command can end in good order. A second one exits at once. With
 * `onHangUp`, SIGHUP calls that, unless it means that the terminal has closed.
 */
export function stopSignal({ onHangUp }: { onHangUp?: () => unknown } = {}): AbortSignal {
  const controller = new AbortController()
  const terminals = [0, 1, 2].filter(isatty)
  let firstAt: number | undefined
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      const isReload = name === 'SIGHUP' && onHangUp && terminals.every(isatty)
      if (isReload && !controller.signal.aborted) onHangUp()
      if (isReload) return
      firstAt ??= performance.now()
      if (performance.now() - firstAt > ECHO_MS) process.exit(128 + constants.signals[name])
      controller.abort()
    })
  }
  return controller.signal
}
