import { EVENTS_PER_BURST } from '../harness/bursts.js'
import { comparison, everywhere } from './comparison.js'

const SUBSCRIBERS = 4

export const events = comparison(
  ['reach', 'nats'],
  {
    events: {
      label: '256 B events delivered, to four subscribers',
      load: {
        operation: 'publish',
        payload: 'text',
        size: 256,
        inFlight: 8,
        itemsPerCall: SUBSCRIBERS * EVENTS_PER_BURST
      },
      must: { text: 'half of NATS', nats: 0.5 },
      goal: { text: '2x NATS', nats: 2 }
    }
  },
  { servers: SUBSCRIBERS, settingsFor: everywhere({ subscribers: SUBSCRIBERS }) }
)
