/** A node with all that its settings put round it, from start through reloads to the end. */
import { createNode, KEEPER_TAG, type NodeOptions, type ReachNode } from 'agent-reach'
import { readInvite, type GivenInvite } from '../config/invite.ts'
import type { Config } from '../config/load.ts'
import { nodeSettings } from '../config/schema.ts'
import type { HttpServer } from '../http/server.ts'
import { Membership } from './membership.ts'

function nodeOptionsOf({ settings }: Config, invite: GivenInvite | undefined): NodeOptions {
  const { name = invite ? undefined : 'seed', tags, keeper, grace } = settings
  return {
    ...Object.fromEntries(Object.entries(settings).filter(([key]) => key in nodeSettings)),
    name,
    invite: invite?.text,
    tags: keeper ? { ...tags, [KEEPER_TAG]: 'true' } : tags,
    graceMs: grace
  }
}

export class Sidecar {
  readonly node: ReachNode
  /** Resolves if the node stops by itself, as one does whose data folder was copied. */
  readonly abandoned: Promise<unknown>
  http: HttpServer | undefined
  private config: Config
  private readonly membership: Membership

  private constructor(node: ReachNode, config: Config, invite: GivenInvite | undefined) {
    this.node = node
    this.config = config
    this.membership = new Membership(node, config, invite)
    this.abandoned = new Promise((resolve) => {
      // Some problems end the node, which then refuses everything.
      node.observe(({ type }) => type === 'problem' && setImmediate(() => void node.findEvents().catch(resolve)))
    })
  }

  static async start(config: Config): Promise<Sidecar> {
    const invite = await readInvite(config)
    const sidecar = new Sidecar(await createNode(nodeOptionsOf(config, invite)), config, invite)
    try {
      await sidecar.serve()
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
    const invite = await this.membership.read(next)
    await this.apply(next)
    await this.membership.follow(next, invite).catch(async (error: unknown) => {
      await this.apply(previous)
      throw error
    })
    // An operator may have set the weight since, and a reload for some other setting must not undo that.
    if (next.settings.weight !== previous.settings.weight) this.node.setWeight(next.settings.weight)
    this.config = next
  }

  /** Agents finish their jobs through the HTTP API, so it outlasts the node. */
  async close(graceMs = this.graceMs): Promise<{ waitingTasks: number }> {
    this.membership.close()
    this.http?.drain()
    try {
      return await this.node.close({ graceMs })
    } finally {
      await this.http?.close()
    }
  }

  private async serve(): Promise<void> {
    const { settings, servesHttp } = this.config
    if (servesHttp) this.http = await (await import('../http/server.ts')).serveHttp(this.node, settings.http)
  }

  private async apply({ settings, servesHttp }: Config): Promise<void> {
    if (servesHttp) await this.http?.reload(settings.http ?? {})
  }
}
