import type { TestNetwork } from 'agent-reach/testing'
import stringWidth from 'string-width'
import { printable } from '../terminal.ts'
import { count, duration, plural } from './format.ts'

const REDRAW_MS = 100

/** Keeps one line up to date, on a terminal only. Returns the function that removes it. */
export function showProgress(net: TestNetwork): () => void {
  const { stderr } = process
  if (!stderr.isTTY) return () => {}
  let latest = 'starting'
  const unwatch = net.watch(({ text }) => (latest = text))
  const draw = () => {
    const { calls, failed } = net.history.totals
    const state = `${duration(net.now)}, ${plural(net.nodes.length, 'node')}, ${plural(calls, 'call')}`
    const width = (stderr.columns || 80) - 1
    const characters = Array.from(printable(`${state}, ${count(failed)} failed: ${latest}`)).slice(0, width)
    // A line that wraps cannot be redrawn.
    while (stringWidth(characters.join('')) > width) characters.pop()
    stderr.clearLine(0)
    stderr.write(`${characters.join('')}\r`)
  }
  draw()
  const timer = setInterval(draw, REDRAW_MS).unref()
  return () => {
    clearInterval(timer)
    unwatch()
    stderr.clearLine(0)
  }
}
