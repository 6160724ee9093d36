import { systems } from '../systems/index.js'
import { comparison } from './comparison.js'

export const smallLoad = { payload: 'text', size: 256, inFlight: 64 }

export const echo = comparison(
  Object.keys(systems).filter((name) => name !== 'http'),
  {
    small: {
      label: '256 B x 64',
      load: smallLoad,
      must: { text: '1.5x NATS', nats: 1.5 },
      goal: { text: '2x the best, ahead of unencrypted Moleculer', best: 2, moleculer: 1 }
    },
    medium: {
      label: '16 KB x 16',
      load: { payload: 'text', size: 16 * 1024, inFlight: 16 },
      must: { text: '1.3x NATS', nats: 1.3 },
      goal: { text: '2x NATS, ahead of all', nats: 2, best: 1 }
    },
    large: {
      label: '900 KB x 4',
      load: { payload: 'text', size: 900 * 1024, inFlight: 4 },
      must: { text: 'level with NATS', nats: 1 },
      goal: { text: '1.5x NATS', nats: 1.5 }
    },
    single: {
      label: '256 B x 1, median',
      load: { ...smallLoad, inFlight: 1 },
      byLatency: true,
      must: { text: 'level with NATS', nats: 1 },
      goal: { text: "half of NATS's time", nats: 2 }
    }
  }
)
