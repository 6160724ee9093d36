// Caller, two `reach up` processes and agent, beside the same caller and agent alone, and the A2A SDK.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { PROGRAM } from '../harness/lab.js'
import { interleave, profilerFlags } from './comparison.js'
import { smallLoad } from './echo.js'
import { figure, table, verdict } from './format.js'

const rows = {
  direct: 'direct HTTP',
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
  pairs.push(await connect('fetch', { address, path: '/v1/call/socket', withFetch: true }))
  return pairs
}

export const sidecar = {
  async measure(lab, options) {
    const pairs = await startAll(lab, options)
    // First, so that the latencies are those of warm processes.
    const loaded = await interleave(pairs, smallLoad, options)
    const single = await interleave(pairs, { ...smallLoad, inFlight: 1 }, { ...options, seconds: options.seconds / 4 })
    const resultOf = (name) => ({
      p50: single[name].p50,
      // `fetch` is there for the rate, as the A2A SDK calls with it. Its own cost is not the sidecars'.
      addedMs: name === 'fetch' ? undefined : single[name].p50 - single.direct.p50,
      perSecond: loaded[name].perSecond,
      toA2a: loaded[name].perSecond / loaded.a2a.perSecond,
      error: single[name].error ?? loaded[name].error
    })
    return Object.fromEntries(Object.keys(rows).map((name) => [name, resultOf(name)]))
  },

  render(results) {
    const line = ([name, { p50, addedMs, perSecond, toA2a, error }]) => {
      if (error) return [rows[name], 'FAILED']
      const figures = [rows[name], `${figure(p50)} ms`, `${figure(perSecond)}/s`]
      if (name === 'direct' || name === 'a2a') return figures
      const targets = [
        addedMs && { text: `${figure(addedMs)} ms, under 1`, met: addedMs < 1 },
        { text: `${toA2a.toFixed(2)}x, at least 1`, met: toA2a >= 1 },
        { text: '2x', met: toA2a >= 2 }
      ]
      return [...figures, ...targets.map((target) => target && verdict(target))]
    }
    return table(
      ['', '256 B x 1, median', '256 B x 64', 'added to direct', 'rate to A2A', 'goal'],
      Object.entries(results).map(line)
    )
  }
}
