/** Ends a program together with all that it started. */
import type { ChildProcess } from 'node:child_process'

/** From SIGTERM to SIGKILL. */
const GRACE_MS = 3000
const CHECK_EVERY_MS = 50

const running = new Set<ChildProcess>()
const ending = new WeakSet<ChildProcess>()

/** Returns whether any of the group was left. */
function signalGroup(child: ChildProcess, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.platform === 'win32' ? child.kill(signal) : process.kill(-child.pid!, signal)
  } catch {
    return false
  }
}

process.on('exit', () => {
  for (const child of running) signalGroup(child, 'SIGKILL')
})

/** The group ends with this process at the latest. */
export function trackGroup(child: ChildProcess): void {
  running.add(child)
  child.once('close', () => ending.has(child) || running.delete(child))
}

export function endGroup(child: ChildProcess, { afterGrace = false } = {}): void {
  if (!running.has(child) || ending.has(child)) return
  if (afterGrace) return void setTimeout(() => endGroup(child), GRACE_MS).unref()
  ending.add(child)
  signalGroup(child, 'SIGTERM')
  const killAt = performance.now() + GRACE_MS
  // Watched, since the number of a group that has gone may be given to another.
  const watch = setInterval(() => {
    if (signalGroup(child, 0) && performance.now() < killAt) return
    signalGroup(child, 'SIGKILL')
    clearInterval(watch)
    running.delete(child)
    // A process that has left the group may still hold the pipes.
    for (const pipe of child.stdio) pipe?.destroy()
  }, CHECK_EVERY_MS)
}
