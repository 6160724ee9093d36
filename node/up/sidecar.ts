/** A node with all that its settings put round it, from start through reloads to the end. */
import { createNode, KEEPER_TAG, type NodeOptions, type ReachNode } from 'agent-reach'
import { inspectInvite } from 'agent-reach/admin'
import { Bridges } from '../bridge/bridges.ts'
import { readInvite, type GivenInvite } from '../config/invite.ts'
import type { Config } from '../config/load.ts'
import { nodeSettings } from '../config/schema.ts'
import type { HttpModule } from '../http/api.ts'
import type { HttpServer } from '../http/server.ts'
import { Secrets } from '../http/secrets.ts'
import type { Gateway } from '../mcp/gateway.ts'
import { Providers } from '../provide/providers.ts'
import { configureLog, log, logger } from './log.ts'
import { Membership } from './membership.ts'
import { startOtlp, type Otlp } from './otlp.ts'

function nodeOptionsOf({ settings }: Config, invite: GivenInvite | undefined): NodeOptions {
  const { name = invite ? undefined : 'seed', tags, keeper, grace } = settings
  return {
    ...Object.fromEntries(Object.entries(settings).filter(([key]) => key in nodeSettings)),
    name,
    invite: invite?.text,
    tags: keeper ? { ...tags, [KEEPER_TAG]: 'true' } : tags,
    graceMs: grace,
    logger
  }
}

const warn = (message: string) => log(`warning: ${message}`)

/** A node that posts nothing needs no secret, and may have nowhere to keep one. */
async function signingSecrets({ settings }: Config): Promise<Secrets | undefined> {
  const { capabilities = {}, subscriptions = [], http = {} } = settings
  const posts = subscriptions.length > 0 || Object.values(capabilities).some(({ way }) => way.url)
  return posts ? Secrets.forWebhooks(http, { warn }) : undefined
}

export class Sidecar {
  readonly node: ReachNode
  /** Resolves if the node stops by itself, as one does whose data folder was copied. */
  readonly abandoned: Promise<unknown>
  http: HttpServer | undefined
  mcp: Gateway | undefined
  private readonly started: Config
  private config: Config
  private readonly membership: Membership
  private readonly providers: Providers
  private readonly bridges: Bridges
  private otlp: Otlp | undefined
  private isStarted = false
  private signing: Secrets | undefined

  private constructor(node: ReachNode, config: Config, invite: GivenInvite | undefined) {
    this.node = node
    this.config = this.started = config
    this.membership = new Membership(node, config, invite)
    this.providers = new Providers(node, { secrets: () => this.signing?.current ?? [], log, folder: config.folder })
    this.bridges = new Bridges({ node, log, folder: config.folder })
    this.abandoned = new Promise((resolve) => {
      // Some problems end the node, which then refuses everything.
      node.observe(({ type }) => type === 'problem' && setImmediate(() => void node.findEvents().catch(resolve)), {
        work: false
      })
    })
  }

  static async start(config: Config, stop?: AbortSignal): Promise<Sidecar> {
    const invite = await readInvite(config)
    const options = nodeOptionsOf(config, invite)
    await configureLog(config.settings.log)
    const otlp = await startOtlp(config.settings.otlp, options.name ?? inspectInvite(invite!.text).agent)
    const sidecar = new Sidecar(await createNode(options), config, invite)
    sidecar.otlp = otlp
    try {
      await sidecar.serve(stop)
    } catch (error) {
      await sidecar.close(0)
      throw error
    }
    return sidecar
  }

  get graceMs(): number {
    return this.config.settings.grace
  }

  /** Takes up all that can change while it runs, or throws and takes up nothing. */
  async reload(next: Config): Promise<void> {
    const previous = this.config
    if (!next.settings.mcp !== !this.mcp) throw new Error('Only a restart can add or remove the section mcp.')
    const invite = await this.membership.read(next)
    const undoings: Array<() => unknown> = []
    try {
      for (const step of [this.reloadHttp, this.provide, this.bridge, this.chooseTools]) {
        await step(next)
        undoings.unshift(() => step(previous))
      }
      await this.membership.follow(next, invite)
    } catch (error) {
      for (const undo of undoings) await undo()
      throw error
    }
    // An operator may have set the weight since, and a reload for some other setting must not undo that.
    if (next.settings.weight !== previous.settings.weight) this.node.setWeight(next.settings.weight)
    await configureLog(next.settings.log)
    this.config = next
  }

  /** Agents finish their jobs through the HTTP API, so it outlasts the node. */
  async close(graceMs = this.graceMs): Promise<{ waitingTasks: number }> {
    this.membership.close()
    this.http?.drain()
    this.mcp?.close()
    try {
      return await this.node.close({ graceMs })
    } finally {
      this.providers.close()
      await this.bridges.close()
      this.signing?.close()
      await this.http?.close()
      await this.otlp?.close()
    }
  }

  private async serve(stop?: AbortSignal): Promise<void> {
    if (this.config.settings.mcp) this.mcp = new (await import('../mcp/gateway.ts')).Gateway(this.node)
    await this.chooseTools(this.config)
    // The port comes first, so that no work is taken by a sidecar that then fails to start.
    if (this.config.servesHttp) {
      const [{ serveHttp }, { providingRoutes }] = await Promise.all([
        import('../http/server.ts'),
        import('../provide/routes.ts')
      ])
      const starting: HttpModule = (api) => api.readyWhen(() => this.isStarted && this.bridges.isReady)
      const modules = [starting, providingRoutes(this.providers)]
      modules.push((await import('../a2a/routes.ts')).a2aRoutes)
      if (this.mcp) modules.push((await import('../mcp/routes.ts')).mcpRoutes(this.mcp))
      this.http = await serveHttp(this.node, this.config.settings.http, { modules, warn })
    }
    await this.provide(this.config)
    await this.bridge(this.config)
    await this.bridges.started(stop)
    this.isStarted = true
  }

  /** The addresses stay as they were at the start. */
  private readonly reloadHttp = async ({ settings, servesHttp }: Config) => {
    const { listen, healthListen } = this.started.settings.http ?? {}
    if (servesHttp) await this.http?.reload({ ...settings.http, listen, healthListen })
  }

  private readonly bridge = ({ settings }: Config) => this.bridges.apply(settings.bridges)

  private readonly chooseTools = async ({ settings }: Config) => this.mcp?.tools.choose(settings.mcp?.tools ?? [])

  private readonly provide = async (config: Config) => {
    const signing = await signingSecrets(config)
    const earlier = this.signing
    // Before the agents are probed. With no new one, posts that are under way may still need the old.
    this.signing = signing ?? earlier
    try {
      this.providers.apply(config.settings)
    } catch (error) {
      this.signing = earlier
      signing?.close()
      throw error
    }
    if (signing) earlier?.close()
  }
}
