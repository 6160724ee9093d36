import type { TestNetwork } from 'agent-reach/testing'
import stringWidth from 'string-width'
import { count, counted } from '../common/words.ts'
import { printable } from '../terminal.ts'
import { duration } from './format.ts'

const REDRAW_MS = 100

/** Keeps one line up to date, on a terminal only. Returns the function that removes it. */
export function showProgress(net: TestNetwork): () => void {
  const { stderr } = process
  if (!stderr.isTTY) return () => {}
  let latest = 'starting'
  const unwatch = net.watch(({ text }) => (latest = text))
  const draw = () => {
    const { calls, failed } = net.history.totals
    const state = `${duration(net.now)}, ${counted(net.nodes.length, 'node')}, ${counted(calls, 'call')}`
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
