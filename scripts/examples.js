// Runs each example in a temporary home, and checks what it prints. Needs python3, bash, curl and jq.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { text } from 'node:stream/consumers'
import { withoutSecrets } from '../dist/node/provide/command-way.js'

const PATIENCE_MS = 120_000
const REACH = [process.execPath, 'dist/node/main.js']
const PYTHON = ['python3', '-B', '-W', 'error']

/** The processes of one example. */
class Stage {
  env = { ...withoutSecrets(process.env), REACH_HOME: mkdtempSync(join(tmpdir(), 'reach-example-')) }
  #running = new Map()
  #patience = setTimeout(() => this.#signal('SIGKILL'), PATIENCE_MS)

  start(program, ...args) {
    const child = spawn(program, args, { env: this.env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] })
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

  async prints(command, expected) {
    const child = this.start(...command)
    const [output, { code, log }] = await Promise.all([text(child.stdout), child.ended])
    assert.equal(code, 0, `${command.join(' ')} failed:\n${output}${log}`)
    assert.deepEqual(output.trimEnd().split('\n'), expected)
  }

  async sidecar() {
    const child = this.start(...REACH, 'up', '--no-config', '--http', '127.0.0.1:0', '--json')
    for await (const line of createInterface(child.stdout)) return void (this.env.REACH_URL = JSON.parse(line).http)
    assert.fail(`reach up failed:\n${(await child.ended).log}`)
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

const examples = {
  async python(stage) {
    await stage.sidecar()
    stage.start(...PYTHON, 'examples/python/agent.py')
    await stage.prints(
      [...PYTHON, 'examples/python/caller.py'],
      [
        "call: {'to': 2, 'be': 2, 'or': 1, 'not': 1}",
        "task: ['the', 'a'] ['chapter 1 of 2', 'chapter 2 of 2']",
        'question: Read all 3 chapters?',
        ...[1, 2, 3].map((number) => `progress: chapter ${number} of 3`),
        "stream: ['the', 'a', 'run']",
        'error: NO_CHAPTERS failed'
      ]
    )
    await stage.prints([...PYTHON, 'test/examples/client.py'], ['ok'])
  },

  async shell(stage) {
    await stage.sidecar()
    stage.start(...REACH, 'provide', 'words.top', '--text', '--', 'examples/shell/top-words.sh')
    stage.start('examples/shell/poller.sh')
    await stage.prints([...REACH, 'call', '--wait', 'words.top', '"To be, or not to be"'], ['"be 2\\nto 2\\nnot 1\\n"'])
    for (const word of ['hello', 'again'])
      await stage.prints([...REACH, 'call', '--wait', 'text.shout', `"${word}"`], [`"${word.toUpperCase()}"`])
  },

  async federation(stage) {
    await stage.prints(
      [process.execPath, 'examples/federation/two-teams.js'],
      [
        'found: acme/invoice.pay, acme/invoice.verify, acme/rate.get',
        'granted: invoice 7 is sound, globex/shop',
        'not granted: DENIED',
        'cut apart: UNREACHABLE',
        'joined again: invoice 7 is paid',
        'withdrawn: DENIED'
      ]
    )
  },

  async pipeline(stage) {
    await stage.prints([process.execPath, 'node_modules/typescript/bin/tsc', '-p', 'examples/pipeline'], [''])
    for (const agent of ['reader', 'approver', 'payer'])
      stage.start(process.execPath, `dist/examples/pipeline/${agent}.js`)
    const first = ['A-1 from Acme for 120', '  read A-1', '  approved A-1', '  payment 1: 120 to Acme']
    await stage.prints(
      [process.execPath, 'dist/examples/pipeline/desk.js'],
      [
        first,
        ['A-2 from Bolt for 9000', '  Pay 9000 to Bolt? No.', '  read A-2', '  declined'],
        first,
        ['A-3 from Cog for 75', '  read A-3', '  approved A-3', '  payment 2: 75 to Cog'],
        ['lunch', '  UNREADABLE, failed']
      ].flat()
    )
  }
}

process.chdir(join(import.meta.dirname, '..'))
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(examples)
for (const name of chosen) {
  assert.ok(
    Object.hasOwn(examples, name),
    `There is no example "${name}". Choose from ${Object.keys(examples).join(', ')}.`
  )
  const stage = new Stage()
  const interrupt = () => void stage.close().then(() => process.exit(130))
  process.once('SIGINT', interrupt).once('SIGTERM', interrupt)
  const failure = await examples[name](stage).catch((error) => error)
  const log = await stage.close()
  process.off('SIGINT', interrupt).off('SIGTERM', interrupt)
  console.log(`${name}: ${failure ? 'FAILED' : 'ok'}`)
  if (!failure) continue
  console.error(`${failure.message}\n${log}`)
  process.exitCode = 1
}
