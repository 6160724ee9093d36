import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'

const NEVER_DRAINS = `
  import { stopSignal } from '${new URL('../../dist/node/cli/signals.js', import.meta.url).href}'
  stopSignal().onabort = () => console.log('draining')
  setTimeout(() => {}, 10_000)
  console.log('ready')`

describe('reach: signals', () => {
  it('drains on the first signal, and exits on a later one', async () => {
    const child = spawn(process.execPath, ['--input-type=module', '--eval', NEVER_DRAINS])
    const exited = once(child, 'exit')
    await once(child.stdout, 'data')
    child.kill('SIGTERM')
    assert.equal(String(await once(child.stdout, 'data')), 'draining\n')
    // A signal right behind the first is taken for its echo.
    const insisting = setInterval(() => child.kill('SIGTERM'), 50)
    const [code] = await exited.finally(() => clearInterval(insisting))
    assert.equal(code, 143)
  })
})
