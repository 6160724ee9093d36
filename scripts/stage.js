// The processes of one example, in a temporary home.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { withoutSecrets } from '../dist/node/provide/command-way.js'

const PATIENCE_MS = 300_000

class Stage {
  cwd = process.cwd()
  env = { ...withoutSecrets(process.env), REACH_HOME: mkdtempSync(join(tmpdir(), 'reach-example-')) }
  #running = new Map()
  #patience = setTimeout(() => this.#signal('SIGKILL'), PATIENCE_MS)

  start(program, ...args) {
    const child = spawn(program, args, {
      cwd: this.cwd,
      env: this.env,
      detached: true,
      stdio: ['ignore', 'pipe', 'pipe']
    })
    const log = text(child.stderr)
    child.ended = once(child, 'close').then(async ([code]) => ({ code, log: await log }))
    child.ended.catch(() => {})
    if (child.pid)
      this.#running.set(
        child.pid,
        child.once('close', () => this.#running.delete(child.pid))
      )
    return child
  }

  /** Resolves with the output of a command that must succeed. */
  async run(command) {
    const child = this.start(...command)
    const [output, { code, log }] = await Promise.all([text(child.stdout), child.ended])
    assert.equal(code, 0, `${command.join(' ')} failed:\n${output}${log}`)
    return output
  }

  async prints(command, expected) {
    assert.deepEqual((await this.run(command)).trimEnd().split('\n'), expected)
  }

  /** Resolves with what those that were still running had logged. */
  async close() {
    const endings = [...this.#running.values()].map((child) => (child.stdout.resume(), child.ended))
    this.#signal('SIGTERM')
    const logs = (await Promise.all(endings)).map(({ log }) => log)
    clearTimeout(this.#patience)
    rmSync(this.env.REACH_HOME, { recursive: true, force: true })
    return logs.join('')
  }

  #signal(name) {
    for (const pid of this.#running.keys()) process.kill(-pid, name)
  }
}

/** Plays `act` on a stage of its own, and prints the verdict. */
export async function perform(name, act) {
  const stage = new Stage()
  const interrupt = () => void stage.close().then(() => process.exit(130))
  process.once('SIGINT', interrupt).once('SIGTERM', interrupt)
  const failure = await act(stage).catch((error) => error)
  const log = await stage.close()
  process.off('SIGINT', interrupt).off('SIGTERM', interrupt)
  console.log(`${name}: ${failure ? 'FAILED' : 'ok'}`)
  if (!failure) return
  console.error(`${failure.message}\n${log}`)
  process.exitCode = 1
}
