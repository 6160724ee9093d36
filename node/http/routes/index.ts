/** All that the library can do for a caller. */
import type { HttpApi } from '../api.ts'
import { Callbacks } from '../callbacks.ts'
import { LiveStreams } from '../live-streams.ts'
import { callRoutes } from './calls.ts'
import { deadLetterRoutes } from './dead-letters.ts'
import { eventRoutes } from './events.ts'
import { findingRoutes } from './finding.ts'
import { operatorRoutes } from './operator.ts'
import { taskRoutes } from './tasks.ts'

export async function callerRoutes(api: HttpApi): Promise<void> {
  const streams = new LiveStreams()
  const callbacks = new Callbacks(api)
  api.onClose(() => streams.close())
  api.onClose(() => callbacks.close())
  callRoutes(api, streams)
  taskRoutes(api, callbacks)
  deadLetterRoutes(api, callbacks)
  eventRoutes(api, streams)
  findingRoutes(api)
  operatorRoutes(api)
  await callbacks.load()
}
