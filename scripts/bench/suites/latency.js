// 50 ms of round trip between caller and provider. NATS's broker stands beside the provider, so it has the same.
import { join } from 'node:path'
import { createInvite, createTeam } from '../../../dist/src/admin.js'
import { distant, freeAddress } from '../harness/distance.js'
import { LARGEST } from '../harness/payloads.js'
import { comparison } from './comparison.js'
import { smallLoad } from './echo.js'

const ROUND_TRIP_MS = 50

const settingsOf = {
  nats: () => async (role, broker) => ({
    queue: true,
    broker: role === 'client' ? await distant(broker, ROUND_TRIP_MS) : broker
  }),

  /** The nodes share no home, and each announces only its proxy, since either may dial the other. */
  async reach({ dir }) {
    const home = join(dir, 'keys')
    await createTeam('distant', { home })
    let bootstrap
    return async (role) => {
      const listen = await freeAddress()
      const announce = await distant(listen, ROUND_TRIP_MS)
      const invite = await createInvite(role, { home })
      const options = { invite, listen, announce, bootstrap, home: join(dir, 'none'), dir: join(dir, role) }
      bootstrap = announce
      return { options }
    }
  }
}

const alone = (operation, what, size) => ({
  label: `${what} x 1, median`,
  load: { operation, payload: 'text', size, inFlight: 1 },
  byLatency: true
})

const compared = comparison(
  ['reach', 'nats'],
  {
    'far-small': alone('echo', 'call, 256 B', 256),
    'far-many': { label: 'call, 256 B x 1,024', load: { ...smallLoad, inFlight: 1024 } },
    'far-wide': {
      label: 'the same, with `concurrency: 1024`',
      load: { ...smallLoad, operation: 'wide', inFlight: 1024 }
    },
    'far-large': alone('echo', 'call, 900 KB', 900 * 1024),
    'far-huge': alone('echo', 'call, 16 MiB', LARGEST),
    'far-send': alone('send', 'send, 256 B', 256),
    'far-send-many': { label: 'send, 256 B x 256', load: { ...smallLoad, operation: 'send', inFlight: 256 } },
    'far-send-large': alone('send', 'send, 900 KB', 900 * 1024)
  },
  { settingsFor: (lab, system) => settingsOf[system](lab), share: 0.25 }
)

export const latency = {
  ...compared,

  async measure(lab, options) {
    const results = await compared.measure(lab, options)
    const medians = Object.values(results).flatMap(({ systems }) => Object.values(systems).map(({ p50 }) => p50))
    // A timer may fire up to 1 ms early, each way.
    if (medians.some((ms) => ms < ROUND_TRIP_MS - 2)) throw new Error('Some calls found a way round the proxy.')
    return results
  }
}
