/** What the `reach` program reads: its files and input, and what a sidecar's agent sends it. */
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { WebSocket } from 'ws'
import { Sandbox } from '../../test/cli/sandbox.js'
import { AUTHORIZED, Sidecar } from '../../test/provide/sidecar.js'
import { held, KiB, MiB, padded, plateau, refusalOf, refused, step } from './parts.js'

/** Rejects with the exit code. */
async function reach({ team }, args, { file, stdin } = {}) {
  const sandbox = new Sandbox()
  if (file) sandbox.write('given.yaml', file)
  const { code, stderr } = await step(() => sandbox.run(args, { env: { REACH_HOME: team.home }, stdin }))
  if (code !== 0) throw refusalOf(`exit ${code}`, stderr)
}

const CHECK_CONFIG = ['config', 'check', '--config', 'given.yaml']

/** `attach` gives the sidecar an agent whose result for `job` is 1. */
const throughSidecar = (attach) => async (size) => {
  const sidecar = await new Sidecar().start()
  await attach(sidecar, size)
  assert.equal(await step(() => sidecar.call('job')), 1)
}

const running = (script) => ({ job: { command: [process.execPath, '-e', script] } })

export const programTrials = {
  'program: input, in MiB': refused([16, 256], 'exit 2', /16 MiB/, (size, nodes) =>
    reach(nodes, ['call', 'echo', '-'], { stdin: padded('1', size) })
  ),
  'program: reach.yaml, in MiB': refused([1, 256], 'exit 2', /1 MiB/, (size, nodes) =>
    reach(nodes, CHECK_CONFIG, { file: padded('name: large\n#', size) })
  ),
  'program: levels of reach.yaml': refused([90, 100_000], 'exit 2', /100 levels/, (size, nodes) => {
    const input = `{ "const": ${'['.repeat(size)}${']'.repeat(size)} }`
    return reach(nodes, CHECK_CONFIG, { file: `name: deep\ncapabilities: { job: { input: ${input} } }` })
  }),
  "program: a command's output, in MiB": refused(
    [24, 512],
    'TOO_LARGE',
    /24 MiB/,
    throughSidecar((sidecar, size) =>
      sidecar.apply(running(`process.stdout.write(Buffer.alloc(${size * MiB}, ' ').fill('1', 0, 1))`))
    )
  ),
  "program: a command's standard error, in KiB": held([64, 65_536], 64, async (size) => {
    const sidecar = await new Sidecar().start()
    sidecar.apply(running(`for (let line = 0; line < ${size}; line++) console.error('~'.repeat(${KiB - 1}))`))
    await sidecar.call('job')
    return plateau(() => Math.round(sidecar.logged.join('').replaceAll(/[^~]/g, '').length / KiB))
  }),
  "program: a URL's response, in MiB": refused(
    [24, 512],
    'TOO_LARGE',
    /24 MiB/,
    throughSidecar(async (sidecar, size) => {
      const body = padded('1', size)
      const { url } = await sidecar.serve((_, response) => response.end(body))
      sidecar.apply({ job: { url } })
    })
  ),
  "program: a WebSocket's message, in MiB": refused(
    [24, 256],
    'UNREACHABLE',
    /24 MiB/,
    throughSidecar(async (sidecar, size) => {
      const socket = new WebSocket(`${sidecar.http.url}/v1/agent`, { headers: AUTHORIZED })
      await once(socket, 'open')
      socket.on('error', () => {}).send(JSON.stringify({ type: 'provide', capability: 'job' }))
      socket.on('message', (data) => {
        const { type, job } = JSON.parse(data)
        const result = JSON.stringify({ type: 'result', job, value: 1 })
        if (type === 'job') socket.send(padded(result, size), { binary: false })
      })
    })
  )
}
