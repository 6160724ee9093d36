import type { HttpModule } from '../http/api.ts'
import { pollRoutes } from './poll-routes.ts'
import type { Providers } from './providers.ts'
import { socketRoute } from './socket-route.ts'

/** The part of the HTTP API by which agents come for work. */
export const providingRoutes =
  (providers: Providers): HttpModule =>
  (api) => {
    api.readyWhen(() => providers.isReady)
    pollRoutes(api, providers)
    socketRoute(api, providers)
  }
