import assert from 'node:assert/strict'
import { chmodSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { eventually } from '../helpers/real-team.js'
import { Sidecar } from './sidecar.js'

/** A zombie still takes signals, so ask its state where the system tells it. */
function isRunning(pid) {
  try {
    return existsSync('/proc/self') ? !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8')) : process.kill(pid, 0)
  } catch {
    return false
  }
}

describe('a program for each job', () => {
  const sidecar = new Sidecar()
  let made = 0
  before(() => sidecar.start())
  after(() => sidecar.stop())

  function program(command, settings) {
    const name = `program${++made}`
    sidecar.apply({ [name]: { command, ...settings } })
    return (input, options) => sidecar.call(name, input, options)
  }
  const script = (text, settings) => program(['sh', '-c', text], settings)
  const path = (name) => join(sidecar.team.folder, name)

  it('carries JSON, with large integers and bytes', async () => {
    const value = { n: 2n ** 63n, b: new Uint8Array([0, 255]), text: '你好\n'.repeat(100_000) }
    assert.deepEqual(await program(['cat'])(value), value)
    assert.equal(await program(['true'])(value), null)
  })

  it('carries text as it is, and refuses other input without running', async () => {
    const call = program(['cat'], { format: 'text' })
    assert.equal(await call('"a"\r\n'), '"a"\r\n')
    await assert.rejects(call({}), { code: 'INVALID_INPUT', outcome: 'not-run' })
    await assert.rejects(call(new Uint8Array([255])), { code: 'INVALID_OUTPUT' })
  })

  it('passes its arguments through no shell', async () => {
    assert.equal(await program(['printf', '%s', '$HOME; `id` *'], { format: 'text' })(), '$HOME; `id` *')
  })

  it("keeps reach's secrets out of its environment, and tells it about the job", async () => {
    const secrets = { REACH_INVITE: 'hush', REACH_TOKEN: 'hush', REACH_WEBHOOK_SECRET: 'hush' }
    const before = process.env
    process.env = { PATH: before.PATH, REACH_HOME: 'home', ...secrets }
    const call = program(['env'], { format: 'text', env: { MODEL: 'small' } })
    process.env = before
    const env = await call()
    assert.doesNotMatch(env, /hush/)
    for (const line of [/^MODEL=small$/m, /^REACH_HOME=home$/m, /^REACH_JOB_CALLER=caller$/m, /^REACH_JOB_PARENT=./m])
      assert.match(env, line)
  })

  it('reads an outcome from how it ends', async () => {
    await assert.rejects(script('echo trace >&2; echo no such id >&2; exit 3')(), {
      code: 'HANDLER_FAILED',
      outcome: 'failed',
      message: /exited with 3: no such id$/,
      details: { exitCode: 3 }
    })
    assert.ok(sidecar.logged.includes(`program${made}: trace`))
    await assert.rejects(script('echo hello')(), { code: 'INVALID_OUTPUT', message: /cannot be read/ })
    await assert.rejects(script('echo ran >> runs; echo 1; kill -9 $$')(), { outcome: 'unknown', message: /SIGKILL/ })
    assert.equal(readFileSync(path('runs'), 'utf8'), 'ran\n')
  })

  it('comes back when the program says that it did nothing', async () => {
    const busy = '{"type": "error", "message": "Later.", "outcome": "not-run", "retryAfterMs": 1}'
    const call = script(`if [ -e asked ]; then echo 1; else touch asked; echo '${busy}'; exit 1; fi`)
    assert.equal(await call(null, { attempts: 1 }), 1)
  })

  it('gives progress and asks questions in messages', async () => {
    const call = script(
      `read job; echo '{"type": "progress", "value": 1}'; echo '{"type": "ask", "value": 2}'; read answer
       echo "{\\"type\\": \\"result\\", \\"value\\": [$job, $answer]}"`,
      { format: 'messages' }
    )
    const updates = []
    const [job, answer] = await call('in', { onProgress: (n) => updates.push(n), onAsk: (n) => n + 1 })
    assert.deepEqual([job.input, updates, answer.value], ['in', [1], 3])
    await assert.rejects(program(['true'], { format: 'messages' })(), { message: /no "result" message/ })
    await assert.rejects(program(['echo', 'hi'], { format: 'messages' })(), { message: /not a message/ })
  })

  it('stops a program whose output never ends', async () => {
    for (const format of ['json', 'messages']) {
      await assert.rejects(script('echo $$ > pid; exec cat /dev/zero', { format })(), { code: 'TOO_LARGE' })
      await eventually(() => !isRunning(Number(readFileSync(path('pid'), 'utf8'))))
    }
  })

  it('ends the whole process group on cancellation, even a part that ignores SIGTERM', async () => {
    const stop = new AbortController()
    const call = script(`(trap '' TERM; sleep 60 & echo $$ $! > pids.new; mv pids.new pids; wait) & wait`)
    const calling = assert.rejects(call(null, { signal: stop.signal }), { code: 'CANCELED' })
    await eventually(() => existsSync(path('pids')))
    const pids = readFileSync(path('pids'), 'utf8').split(' ').map(Number)
    assert.ok(pids.every(isRunning))
    stop.abort()
    await calling
    await eventually(() => !pids.some(isRunning))
  })

  it('takes no result from a program that exits with 0 because it was told to stop', async () => {
    const stop = new AbortController()
    const call = script(`trap 'exit 0' TERM; printf half; echo ran >> stopped; sleep 60 & wait`, { format: 'text' })
    const calling = assert.rejects(call(null, { key: 'once', signal: stop.signal }), { code: 'CANCELED' })
    await eventually(() => existsSync(path('stopped')))
    stop.abort()
    await calling
    await assert.rejects(call(null, { key: 'once' }), { outcome: 'unknown' })
    assert.equal(readFileSync(path('stopped'), 'utf8'), 'ran\n')
  })

  it('says why a script cannot start', async () => {
    writeFileSync(path('script'), '#!/no/such/interpreter\n', { mode: 0o755 })
    const call = program(['./script'])
    await eventually(() => sidecar.offer(`program${made}`))
    await assert.rejects(call(null, { waitForProvider: 100 }), { outcome: 'not-run', message: /cannot be started/ })
  })

  it('is not ready while its program is missing', async () => {
    const install = () => (writeFileSync(path('tool'), '#!/bin/sh\necho 1\n'), chmodSync(path('tool'), 0o755))
    install()
    const call = program(['./tool'])
    assert.equal(await call(), 1)
    rmSync(path('tool'))
    const calling = call(null, { attempts: 1 })
    await eventually(() => sidecar.logged.some((line) => /not ready.*"\.\/tool" is missing/.test(line)))
    install()
    assert.equal(await calling, 1)
  })
})
