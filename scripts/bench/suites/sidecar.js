// Caller, two `reach up` processes and agent, beside the same caller and agent alone, and the A2A SDK.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { PROGRAM } from '../harness/lab.js'
import { interleave, profilerFlags } from './comparison.js'
import { smallLoad } from './echo.js'
import { atMost, figure, table, verdict } from './format.js'

const rows = {
  direct: 'direct HTTP',
  directFetch: 'the same, with `fetch`',
  a2a: 'A2A SDK, HTTP',
  url: 'sidecars, posts to a URL',
  socket: 'sidecars, WebSocket',
  fetch: 'the same, called with `fetch`',
  poll: 'sidecars, long poll',
  command: 'sidecars, `cat` per job'
}

export async function startSidecar(lab, config, execArgv) {
  const file = join(lab.dir, `${config.name}.yaml`)
  writeFileSync(file, JSON.stringify(config))
  const args = [...execArgv, PROGRAM, 'up', '--config', file, '--json']
  const child = lab.spawn(process.execPath, args, { env: lab.env, stdio: ['ignore', 'pipe', 'inherit'] })
  for await (const line of createInterface(child.stdout)) return JSON.parse(line).http
  throw new Error(`reach up ended with ${child.exitCode ?? (await once(child, 'exit'))[0]}`)
}

async function startAll(lab, options) {
  const token = randomUUID()
  const http = { listen: 0, token }
  const up = (config) => startSidecar(lab, { ...config, http }, profilerFlags('reach', config.name, options))
  const serve = async (settings) => (await lab.agent('http')).ask('serve', { token, ...settings })
  const connect = async (system, settings) => {
    const client = await lab.agent('http')
    return { system, client, ...(await client.ask('connect', { token, ...settings })) }
  }

  const agent = await serve({ way: 'url' })
  const sidecar = await up({ name: 'provider', capabilities: { url: { url: agent } } })
  // Apart, since a fork makes a process fault on all of its pages again.
  await up({ name: 'runner', capabilities: { command: { command: ['cat'] } } })
  for (const way of ['socket', 'poll']) await serve({ way, sidecar })
  const address = await up({ name: 'caller' })
  const pairs = [await connect('direct', { address: agent, path: '/' }), { system: 'a2a', ...(await lab.pair('a2a')) }]
  for (const way of ['url', 'socket', 'poll', 'command'])
    pairs.push(await connect(way, { address, path: `/v1/call/${way}` }))
  pairs.push(await connect('directFetch', { address: agent, path: '/', withFetch: true }))
  pairs.push(await connect('fetch', { address, path: '/v1/call/socket', withFetch: true }))
  return pairs
}

export const sidecar = {
  async measure(lab, options) {
    const pairs = await startAll(lab, options)
    // First, so that the latencies are those of warm processes.
    const loaded = await interleave(pairs, smallLoad, options)
    const single = await interleave(pairs, { ...smallLoad, inFlight: 1 }, { ...options, seconds: options.seconds / 4 })
    const resultOf = (name) => {
      const [{ p50 }, { perSecond }] = [single[name], loaded[name]]
      const result = { p50, perSecond, error: single[name].error ?? loaded[name].error }
      if (['direct', 'directFetch', 'a2a'].includes(name)) return result
      const addedMs = p50 - single[name === 'fetch' ? 'directFetch' : 'direct'].p50
      const toA2a = perSecond / loaded.a2a.perSecond
      const times = (least) => ({ text: `${least}x`, met: Number.isNaN(toA2a) ? null : toA2a >= least })
      return { ...result, addedMs, toA2a, mustAdd: atMost(addedMs, 1, 'ms'), must: times(1), goal: times(2) }
    }
    return Object.fromEntries(Object.keys(rows).map((name) => [name, resultOf(name)]))
  },

  render(results) {
    const line = ([name, { p50, addedMs, perSecond, toA2a, mustAdd, must, goal, error }]) =>
      error
        ? [rows[name], 'FAILED']
        : [
            rows[name],
            `${figure(p50)} ms`,
            addedMs && `${figure(addedMs)} ms`,
            mustAdd && verdict(mustAdd),
            `${figure(perSecond)}/s`,
            must && `${toA2a.toFixed(2)}x`,
            ...[must, goal].map((target) => target && verdict(target))
          ]
    return table(
      ['', '256 B x 1, median', 'added to direct', 'at most', '256 B x 64', 'to the A2A SDK', 'must reach', 'goal'],
      Object.entries(results).map(line)
    )
  }
}
