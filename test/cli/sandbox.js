import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { mock } from 'node:test'

export const PROGRAM = join(import.meta.dirname, '../../dist/node/main.js')
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP']

function setVariables(variables) {
  for (const name of Object.keys(process.env)) if (!(name in variables)) delete process.env[name]
  Object.assign(process.env, variables)
}

/** One run of `reach`. */
class Run {
  stdout = ''
  stderr = ''

  constructor(args, options) {
    this.child = spawn(process.execPath, [PROGRAM, ...args], options)
    for (const name of ['stdout', 'stderr']) {
      this.child[name].setEncoding('utf8').on('data', (text) => (this[name] += text))
    }
    // The program may rightly stop reading its input.
    this.child.stdin.on('error', () => {})
    this.ended = once(this.child, 'close').then(([code]) => ({ code, stdout: this.stdout, stderr: this.stderr }))
  }

  /** Resolves with the match, once the stream has shown `pattern`. */
  async shows(name, pattern) {
    const ended = this.ended.then(() => 'ended')
    while (!pattern.test(this[name])) {
      if ((await Promise.race([once(this.child[name], 'data'), ended])) === 'ended') {
        throw new Error(`reach ended without showing ${pattern}:\n${this.stdout}${this.stderr}`)
      }
    }
    return pattern.exec(this[name])
  }
}

/** A temporary folder with a home in it, and the runs of `reach` there. */
export class Sandbox {
  folder = mkdtempSync(join(tmpdir(), 'reach-cli-'))
  home = join(this.folder, 'home')
  #runs = []

  start(args, env = {}) {
    const run = new Run(args, {
      cwd: this.folder,
      env: { ...this.#variables(), ...env }
    })
    this.#runs.push(run)
    return run
  }

  run(args, { env, stdin } = {}) {
    const run = this.start(args, env)
    run.child.stdin.end(stdin)
    return run.ended
  }

  /** As `run`, for a tenth of the CPU time. It borrows this process, so only one may go at a time. */
  async runHere(args, { env = {} } = {}) {
    const { run } = await import('../../dist/node/run.js')
    const output = { stdout: '', stderr: '' }
    const [folder, variables] = [process.cwd(), { ...process.env }]
    const listeners = SIGNALS.map((signal) => process.listeners(signal))
    const spies = Object.keys(output).map((name) =>
      mock.method(process[name], 'write', (text) => (output[name] += text))
    )
    setVariables({ ...this.#variables(), ...env })
    process.chdir(this.folder)
    try {
      await run(args)
      return { code: process.exitCode ?? 0, ...output }
    } finally {
      process.exitCode = undefined
      process.chdir(folder)
      setVariables(variables)
      for (const spy of spies) spy.mock.restore()
      SIGNALS.forEach((signal, index) => {
        for (const added of process.listeners(signal)) if (!listeners[index].includes(added)) process.off(signal, added)
      })
    }
  }

  #variables() {
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('REACH_'))
    return { ...Object.fromEntries(inherited), REACH_HOME: this.home }
  }

  write(name, content) {
    const path = join(this.folder, name)
    mkdirSync(dirname(path), { recursive: true })
    writeFileSync(path, content)
    return path
  }

  async remove() {
    for (const { child } of this.#runs) child.kill('SIGKILL')
    await Promise.all(this.#runs.map(({ ended }) => ended))
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 })
  }
}
