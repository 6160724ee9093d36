/** Serves a node over HTTP. */
import { setMaxListeners } from 'node:events'
import type { ReachNode } from 'agent-reach'
import { z } from 'zod'
import { faultsOf } from '../common/shapes.ts'
import { UsageError } from '../failure.ts'
import { note } from '../terminal.ts'
import type { HttpApi, HttpModule, RouteDescription } from './api.ts'
import { addRoute, createApp } from './app.ts'
import { Listener } from './listener.ts'
import { callerRoutes } from './routes/index.ts'
import { Guard } from './guard.ts'
import { healthRoutes, healthServer } from './health.ts'
import { openApiDocument } from './openapi.ts'
import { Secrets, type SecretsHost } from './secrets.ts'
import { httpSettingsSchema, type HttpSettings, type HttpSettingsInput } from './settings.ts'
import { observingRoutes, scraperOf } from './routes/observing.ts'

export interface ServeOptions {
  /** Each adds routes. They run in order, before the server listens. */
  modules?: readonly HttpModule[]
  /** Where generated secrets are kept. Defaults to `REACH_HOME`, or else `~/.reach`. */
  home?: string | undefined
  /** Hears what needs a person. Defaults to a line on standard error. */
  warn?: (message: string) => void
}

/** To stop: `drain()`, then `await node.close()`, then `await close()`. */
export interface HttpServer {
  readonly url: string
  readonly healthUrl: string | undefined
  /** Where the token is, unless the settings gave it. */
  readonly tokenFile: string | undefined
  /** Applies all of the settings, or throws and applies none. New addresses wait for a restart, with a warning. */
  reload(settings: HttpSettingsInput): Promise<void>
  /** `/readyz` answers 503 from now on. All else is still served, so that agents can finish their jobs. */
  drain(): void
  close(): Promise<void>
}

interface Loaded {
  settings: HttpSettings
  guard: Guard
  signing: Secrets
}

async function load(given: HttpSettingsInput, host: SecretsHost): Promise<Loaded> {
  const parsed = httpSettingsSchema.safeParse(given)
  if (!parsed.success) throw new UsageError(`The HTTP settings are wrong at ${faultsOf(parsed.error)}.`)
  const settings = parsed.data
  const tokens = await Secrets.tokens(settings, host)
  try {
    const signing = await Secrets.forWebhooks(settings, host, { isNeeded: false })
    return { settings, guard: new Guard(settings, tokens), signing }
  } catch (error) {
    tokens.close()
    throw error
  }
}

function unload({ guard, signing }: Loaded): void {
  guard.tokens.close()
  signing.close()
}

export async function serveHttp(
  node: ReachNode,
  settings: HttpSettingsInput = {},
  { modules = [], home, warn = (message) => note(`warning: ${message}`) }: ServeOptions = {}
): Promise<HttpServer> {
  let loaded = await load(settings, { home, warn })
  const { listen, healthListen } = loaded.settings
  const [draining, closing] = [new AbortController(), new AbortController()]
  setMaxListeners(0, draining.signal, closing.signal)
  const readiness = [() => !draining.signal.aborted]
  const isReady = () => readiness.every((check) => check())
  const routes: RouteDescription[] = []
  const endings: Array<() => unknown> = []
  const app = createApp(() => loaded.guard, warn)
  const scrape = scraperOf(node)
  const probes = healthServer(isReady, () => (loaded.settings.healthMetrics ? scrape : undefined))
  const [main, health] = [new Listener(app.server), new Listener(probes)]

  const api: HttpApi = {
    node,
    app,
    get settings() {
      return loaded.settings
    },
    secrets: () => loaded.signing.current,
    get signingFault() {
      return loaded.signing.fault
    },
    draining: draining.signal,
    closing: closing.signal,
    route(route) {
      addRoute(app, route)
      routes.push(route)
    },
    describe: (route) => void routes.push(route),
    async admit(headers) {
      const refused = loaded.guard.checkSource(headers)
      if (refused) throw refused
      await loaded.guard.checkToken(headers)
    },
    readyWhen: (check) => void readiness.push(check),
    onClose: (action) => void endings.push(action),
    warn
  }

  let closed: Promise<void> | undefined
  async function shutDown(): Promise<void> {
    draining.abort()
    closing.abort()
    await Promise.all([...endings.map(async (ending) => ending()), main.close(), health.close()])
    await app.close()
    unload(loaded)
  }

  try {
    healthRoutes(api, isReady)
    documentRoute(api, routes)
    observingRoutes(api, scrape)
    for (const mount of [callerRoutes, ...modules]) await mount(api)
    await app.ready()
    return {
      url: await main.listen(listen),
      healthUrl: healthListen === undefined ? undefined : await health.listen(healthListen),
      get tokenFile() {
        return loaded.guard.tokens.file
      },
      async reload(given) {
        const next = await load(given, { home, warn })
        unload(closed ? next : loaded)
        loaded = next
        if (next.settings.listen !== listen || next.settings.healthListen !== healthListen)
          warn('The HTTP API keeps its addresses until the next start.')
      },
      drain: () => draining.abort(),
      close: () => (closed ??= shutDown())
    }
  } catch (error) {
    await shutDown()
    throw error
  }
}

function documentRoute({ route }: HttpApi, routes: readonly RouteDescription[]): void {
  let document: object | undefined
  route({
    method: 'GET',
    path: '/openapi.json',
    operationId: 'openApi',
    tag: 'server',
    summary: 'This document',
    responses: { 200: { description: 'OpenAPI 3.1.', schema: z.looseObject({}) } },
    handle: () => (document ??= openApiDocument(routes))
  })
}
