import { comparison, everywhere } from './comparison.js'
import { smallLoad } from './echo.js'

export const send = comparison(
  ['reach', 'nats'],
  {
    send: {
      label: 'a task to its result, 256 B x 64',
      load: { ...smallLoad, operation: 'send' },
      must: { text: 'level with JetStream', nats: 1 },
      goal: { text: '2x JetStream', nats: 2 }
    }
  },
  { settingsFor: everywhere({ queue: true }) }
)
