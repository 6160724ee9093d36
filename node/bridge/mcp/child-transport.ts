/** MCP over the standard streams of a program. The SDK's own transport hides junk, and ends only the first process. */
import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import { deserializeMessage, type JSONRPCMessage, type Transport } from '@modelcontextprotocol/client'
import type { Log } from '../../provide/adapter.ts'
import { withoutSecrets } from '../../provide/command-way.ts'
import { MAX_MESSAGE_BYTES, OVER_THE_LIMIT } from '../../provide/messages.ts'
import { endGroup, trackGroup } from '../../provide/process-groups.ts'

const LAST_WORDS_LENGTH = 600
/** What the program may add to the log in each minute. */
const LOGGED_LENGTH = 64 * 1024
/** A banner is common, and harmless if messages follow. */
const JUNK_LINES = 1000
const AFTER_BANNER_MS = 10_000
/** An echo of a request is no answer, and nor is the error with a null id that some servers give to a notification. */
const ANSWER_MARKS = [/["']jsonrpc["']/, /["'](result|error)["']\s*:/, /["']id["']\s*:\s*["'\d]/]
/** After an exit, for the pipes to empty. A process that it left behind may hold them open. */
const LAST_OUTPUT_MS = 100

export interface Program {
  command: readonly string[]
  cwd: string
  env?: Record<string, string> | undefined
}

export class ChildTransport implements Transport {
  onclose?: () => void
  onmessage?: (message: JSONRPCMessage) => void
  /** Hears once, as a sentence, why the program is of no more use. */
  onFault: ((why: string) => void) | undefined
  /** Hears of each line that may stand in place of an answer. */
  onJunk: ((text: string) => void) | undefined
  hasExited = false
  private fault: string | undefined
  private readonly program: Program
  private readonly log: Log
  private child: ChildProcessWithoutNullStreams | undefined
  private gone: Promise<unknown> | undefined
  private line = ''
  private tail = ''
  private junkLines = 0
  private hasSpoken = false
  private highestId = -1
  private bannerTimer: NodeJS.Timeout | undefined
  private logged = { length: 0, since: performance.now() }

  constructor(program: Program, log: Log) {
    this.program = program
    this.log = log
  }

  /** By this and `stderr` the SDK knows a transport for stdio. */
  get pid() {
    return this.child?.pid
  }

  get stderr() {
    return this.child?.stderr
  }

  get lastWords(): string {
    const words = (this.tail + this.line.slice(-LAST_WORDS_LENGTH)).trim().replaceAll(/\s*\n\s*/g, ' | ')
    return words && `Its last output was "${words}".`
  }

  async start(): Promise<void> {
    const { command, cwd, env } = this.program
    if (!existsSync(cwd)) throw new Error(`There is no folder "${cwd}" to run it in`)
    const options = { cwd, env: { ...withoutSecrets(process.env), ...env }, detached: true, windowsHide: true }
    const child = spawn(command[0]!, command.slice(1), options)
    await once(child, 'spawn').catch((cause: unknown) => {
      throw new Error(`"${command[0]}" is missing or not executable`, { cause })
    })
    this.child = child
    trackGroup(child)
    child.stdin.on('error', () => {})
    child.stdout.setEncoding('utf8').on('data', (text: string) => this.read(text))
    child.stderr.setEncoding('utf8').on('data', (text: string) => this.note(text))
    const closed = once(child, 'close')
    this.gone = once(child, 'exit').then(async ([code, signal]) => {
      endGroup(child)
      await Promise.race([closed, delay(LAST_OUTPUT_MS)])
      this.hasExited = this.fault === undefined
      this.fail(signal ? `It was killed by ${signal}.` : `It exited with ${code}.`)
    })
    if (this.fault !== undefined) await this.close()
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if ('method' in message && 'id' in message && typeof message.id === 'number')
      this.highestId = Math.max(this.highestId, message.id)
    this.child?.stdin.write(`${JSON.stringify(message)}\n`)
  }

  async close(): Promise<void> {
    this.onFault = undefined
    this.fail('It was stopped.')
    if (!this.child) return
    this.child.stdin.end()
    endGroup(this.child)
    await this.gone
  }

  private fail(why: string): void {
    if (this.fault !== undefined) return
    this.fault = why
    clearTimeout(this.bannerTimer)
    this.onFault?.(why)
    this.onclose?.()
  }

  private read(text: string): void {
    for (const [index, piece] of text.split('\n').entries()) {
      if (this.fault !== undefined) return
      if (index > 0) this.take(this.line)
      this.line = index > 0 ? piece : this.line + piece
      if (this.line.length > MAX_MESSAGE_BYTES) this.fail(`It printed a line ${OVER_THE_LIMIT}.`)
    }
  }

  private take(line: string): void {
    this.line = ''
    if (line.trim() === '') return
    let message: JSONRPCMessage
    try {
      // `trim` also takes off a byte order mark.
      message = deserializeMessage(line.trim())
    } catch {
      return this.takeJunk(
        line,
        ANSWER_MARKS.every((mark) => mark.test(line))
      )
    }
    const isStray = !('method' in message) && (message.id === undefined || Number(message.id) > this.highestId)
    if (isStray) return this.takeJunk(line, false)
    this.hasSpoken = true
    this.junkLines = 0
    clearTimeout(this.bannerTimer)
    this.onmessage?.(message)
  }

  private takeJunk(line: string, isGarbledAnswer: boolean): void {
    const giveUp = () => this.fail('It prints what is not MCP on its standard output.')
    const excerpt = line.slice(0, LAST_WORDS_LENGTH / 2)
    this.note(`${excerpt}\n`, 'warning: This is not MCP: ')
    if (++this.junkLines > JUNK_LINES || isGarbledAnswer) giveUp()
    else if (this.hasSpoken) this.onJunk?.(excerpt)
    else this.bannerTimer ??= setTimeout(giveUp, AFTER_BANNER_MS)
  }

  private note(text: string, label = ''): void {
    this.tail = (this.tail + text).slice(-LAST_WORDS_LENGTH)
    if (performance.now() - this.logged.since > 60_000) this.logged = { length: 0, since: performance.now() }
    const room = this.junkLines < 10 || !label ? Math.max(0, LOGGED_LENGTH - this.logged.length) : 0
    const shown = text.slice(0, room)
    this.logged.length += shown.length
    for (const line of shown.split(/\r?\n/)) if (line !== '') this.log(label + line)
  }
}
