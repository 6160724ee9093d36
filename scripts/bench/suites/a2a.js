// The A2A SDK's client and server, through a sidecar's endpoint and a bridge, beside the same two alone.
import { randomUUID } from 'node:crypto'
import { interleave, profilerFlags } from './comparison.js'
import { smallLoad } from './echo.js'
import { figure, table } from './format.js'
import { startSidecar } from './sidecar.js'

const rows = {
  direct: 'A2A client to A2A agent',
  bridge: 'an HTTP call, through the bridge',
  both: 'A2A client, through both, as a durable task'
}

async function startAll(lab, options) {
  const token = randomUUID()
  const up = (config) => startSidecar(lab, config, profilerFlags('reach', config.name, options))
  const connect = async (system, module, settings) => {
    const client = await lab.agent(module)
    return { system, client, ...(await client.ask('connect', settings)) }
  }
  const agent = await (await lab.agent('a2a')).ask('serve')
  await up({ name: 'bridge', bridges: { a2a: { echo: { url: agent, required: true } } } })
  const sidecar = await up({ name: 'caller', http: { listen: 0, token } })
  return [
    await connect('direct', 'a2a', { address: agent }),
    await connect('bridge', 'http', { address: sidecar, path: '/v1/call/echo', token }),
    await connect('both', 'a2a', { address: `${sidecar}/a2a/echo/`, token })
  ]
}

export const a2a = {
  async measure(lab, options) {
    const pairs = await startAll(lab, options)
    // First, so that the latencies are those of warm processes.
    const loaded = await interleave(pairs, smallLoad, options)
    const single = await interleave(pairs, { ...smallLoad, inFlight: 1 }, options)
    const resultOf = (name) => ({
      p50: single[name].p50,
      addedMs: single[name].p50 - single.direct.p50,
      perSecond: loaded[name].perSecond,
      error: single[name].error ?? loaded[name].error
    })
    return Object.fromEntries(Object.keys(rows).map((name) => [name, resultOf(name)]))
  },

  render(results) {
    const line = ([name, { p50, addedMs, perSecond, error }]) =>
      error
        ? [rows[name], 'FAILED']
        : [
            rows[name],
            `${figure(p50)} ms`,
            name === 'direct' ? undefined : `${figure(addedMs)} ms`,
            `${figure(perSecond)}/s`
          ]
    return table(['', '256 B x 1, median', 'added to direct', '256 B x 64'], Object.entries(results).map(line))
  }
}
