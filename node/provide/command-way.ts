/** A program for each job. */
import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process'
import { accessSync, constants, existsSync, statSync } from 'node:fs'
import { delimiter, resolve } from 'node:path'
import { ReachError } from 'agent-reach'
import { asText } from '../common/read-text.ts'
import { messageOf } from '../failure.ts'
import { formatJson } from '../json.ts'
import type { Log, Way } from './adapter.ts'
import type { Job } from './job.ts'
import { errorIn } from './messages.ts'
import { endGroup, trackGroup } from './process-groups.ts'
import { asJson, gather, readReports, succeedWith } from './read.ts'

export const FORMATS = ['json', 'text', 'messages'] as const

export interface Program {
  command: readonly string[]
  format?: (typeof FORMATS)[number]
  cwd?: string
  env?: Readonly<Record<string, string>>
}

/** What one job may add to the log. */
const LOGGED_LENGTH = 64 * 1024
const LAST_WORDS_LENGTH = 500
/** The pause after a start has failed, as it does for a script whose interpreter is missing. */
const SETBACK_MS = 2500

/** `REACH_HOME` holds no secret itself, and a program that runs `reach` must find the same team. */
export function withoutSecrets(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !/^REACH_(?!HOME$)/i.test(name)))
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK)
    return statSync(file).isFile()
  } catch {
    return false
  }
}

export class CommandWay implements Way {
  /** The library's default would be a crowd of processes. */
  readonly defaults = { concurrency: 8 }
  private readonly program: Program
  private readonly env: NodeJS.ProcessEnv
  private readonly log: Log
  private setback: { why: string; until: number } | undefined

  constructor(program: Program, log: Log) {
    this.program = program
    this.env = { ...withoutSecrets(process.env), ...program.env }
    this.log = log
  }

  probe(): string | undefined {
    const {
      command: [file = ''],
      cwd = '.'
    } = this.program
    if (!existsSync(cwd)) return `has no folder "${cwd}" to run in`
    const setback = this.setback && performance.now() < this.setback.until ? this.setback.why : undefined
    // There the system also tries the endings in PATHEXT.
    if (process.platform === 'win32') return setback
    const folders = file.includes('/') ? [''] : (this.env.PATH ?? '/usr/bin:/bin').split(delimiter)
    if (folders.some((folder) => isExecutable(resolve(cwd, folder, file)))) return setback
    return `cannot be started: "${file}" is missing or not executable`
  }

  start(job: Job): void {
    const {
      command: [file = '', ...args],
      cwd,
      format = 'json'
    } = this.program
    const { input = null } = job
    if (format === 'text' && input !== null && typeof input !== 'string' && !(input instanceof Uint8Array)) {
      const message = `"${job.capability}" takes text. Give a string as its input.`
      return job.fail(new ReachError('INVALID_INPUT', message, { outcome: 'not-run', final: true }))
    }
    const cannotStart = (error: unknown) => {
      this.setback = { why: `cannot be started: ${messageOf(error)}`, until: performance.now() + SETBACK_MS }
      job.lose(this.setback.why)
    }
    let child: ChildProcessWithoutNullStreams
    try {
      // A group of its own, which can be ended whole, and which a Ctrl-C meant for `reach` does not hit.
      child = spawn(file, args, { cwd, env: this.envFor(job), detached: true, windowsHide: true })
    } catch (error) {
      return cannotStart(error)
    }
    child.on('error', cannotStart)
    if (child.pid === undefined) return
    job.reached()
    trackGroup(child)
    job.onCancel = () => endGroup(child)
    // A program need not read its input.
    child.stdin.on('error', () => {})
    if (format === 'messages') return this.converse(job, child)
    child.stdin.end(format === 'json' ? `${formatJson(input, 0)}\n` : (input ?? ''))
    const output = gather(job, child.stdout)
    void this.exitOf(job, child).then(({ code, failure }) => {
      if (code === 0) succeedWith(job, output(), format === 'json' ? asJson : asText)
      else if (failure) job.fail(errorIn(output().toString()) ?? failure)
    })
  }

  private converse(job: Job, child: ChildProcessWithoutNullStreams): void {
    const tell = (message: unknown) => void child.stdin.write(`${formatJson(message, 0)}\n`)
    tell(job.message())
    job.onEnd = () => {
      child.stdin.end()
      endGroup(child, { afterGrace: true })
    }
    const reading = readReports(job, child.stdout, tell)
    void this.exitOf(job, child, reading).then(({ failure }) =>
      failure ? job.fail(failure) : job.garbled('no "result" message before it exited')
    )
  }

  /** Passes standard error on to the log. A program that was killed has given no verdict, so its job is lost. */
  private async exitOf(job: Job, child: ChildProcessWithoutNullStreams, reading?: Promise<void>) {
    let length = 0
    let tail = ''
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      tail = (tail + text).slice(-LAST_WORDS_LENGTH)
      const logged = text.slice(0, Math.max(0, LOGGED_LENGTH - length)).split(/\r?\n/)
      for (const line of logged) if (line !== '') this.log(`${job.capability}: ${line}`)
      length += text.length
    })
    await new Promise((closed) => child.once('close', closed))
    await reading
    const { exitCode: code, signalCode } = child
    // Many programs answer SIGTERM by exiting with 0, wherever they have got to.
    if (code === null || job.cancel) job.lose(`was killed by ${signalCode ?? 'SIGTERM'}`)
    if (!code) return { code }
    const lastWords = tail.trimEnd().split('\n').at(-1)
    const message = `The program behind "${job.capability}" exited with ${code}${lastWords ? `: ${lastWords}` : '.'}`
    return { code, failure: new ReachError('HANDLER_FAILED', message, { details: { exitCode: code } }) }
  }

  private envFor(job: Job): NodeJS.ProcessEnv {
    const { id, attempt, traceId, traceparent, caller, parent } = job.ctx
    return {
      ...this.env,
      REACH_JOB_CAPABILITY: job.capability,
      REACH_JOB_ID: id,
      REACH_JOB_ATTEMPT: String(attempt),
      REACH_JOB_TRACE_ID: traceId,
      TRACEPARENT: traceparent,
      REACH_JOB_CALLER: caller.agent,
      REACH_JOB_CALLER_TEAM: caller.team,
      REACH_JOB_PARENT: parent
    }
  }
}
