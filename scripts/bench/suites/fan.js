// The many are nodes, or connections to NATS, in one process. The one has a process of its own.
import { comparison } from './comparison.js'
import { smallLoad } from './echo.js'

const MANY = 50
const mediumLoad = { payload: 'text', size: 16 * 1024, inFlight: MANY }

export const fan = comparison(
  ['reach', 'nats'],
  {
    'fan-out': { label: 'one caller to 50 providers, 256 B x 64', load: smallLoad },
    'fan-out-medium': { label: 'one caller to 50 providers, 16 KB x 50', load: mediumLoad },
    'fan-all': {
      label: 'one caller to all 50 at once, 256 B x 4',
      load: { ...smallLoad, operation: 'all', inFlight: 4 }
    },
    'fan-in': { label: '50 callers to one provider, 256 B x 64', load: { ...smallLoad, from: 'server' } },
    'fan-in-medium': { label: '50 callers to one provider, 16 KB x 50', load: { ...mediumLoad, from: 'server' } }
  },
  { module: 'fan.js', settingsFor: (_lab, system) => () => ({ system, many: MANY }), share: 0.4 }
)
