/** A handler's updates and questions, on standard error. */
import { createInterface } from 'node:readline'
import { messageOf } from '../failure.ts'
import { formatJson, parseJson } from '../json.ts'
import { note, noteLineEnded, stream } from '../terminal.ts'

/** Strings run on, as a model's tokens should. Anything else is a line of JSON. */
export function showUpdate(update: unknown): void {
  if (typeof update === 'string') stream(update)
  else note(formatJson(update, 0))
}

export function showRestart(): void {
  note('note: The work has started again, so the updates above belong to a run that did not finish.')
}

export function showQuestion(question: unknown): void {
  stream(`question: ${typeof question === 'string' ? question : formatJson(question, 0)}\n`, { onNewLine: true })
}

export function canAsk(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY && !process.stdin.readableEnded
}

/** What is not JSON is taken as text, unless it looks like an attempt at JSON. */
function parseAnswer(line: string): unknown {
  try {
    return parseJson(line)
  } catch (error) {
    if (/^[[{"]/.test(line)) throw error
    return line
  }
}

export async function askUser(question: unknown, signal: AbortSignal): Promise<unknown> {
  signal.throwIfAborted()
  showQuestion(question)
  if (!canAsk()) throw new Error('`reach call` answers questions only at a terminal. Use `reach send`.')
  const prompt = () => stream('answer (text or JSON): ', { onNewLine: true })
  // The terminal's own line editing, which leaves Ctrl-C a signal.
  const lines = createInterface({ input: process.stdin, terminal: false, signal })
  try {
    prompt()
    for await (const line of lines) {
      noteLineEnded()
      try {
        if (line.trim() !== '') return parseAnswer(line.trim())
      } catch (error) {
        note(`That is not JSON: ${messageOf(error)}.`)
      }
      prompt()
    }
    throw new Error('The user gave no answer.')
  } finally {
    lines.close()
  }
}
