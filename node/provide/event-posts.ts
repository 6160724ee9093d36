/** Subscriptions whose events are posted to the agent's URL, one at a time and at most once. */
import { randomUUID } from 'node:crypto'
import type { EventContext, ReachNode, Subscription } from 'agent-reach'
import { codeOf } from '../failure.ts'
import { formatJson } from '../json.ts'
import type { Log } from './adapter.ts'
import type { SubscriptionConfig } from './config.ts'
import { Endpoint, type Secrets } from '../http/endpoint.ts'
import { callerOf } from './messages.ts'

/** An event has no deadline of its own, and those behind it wait. */
const POST_MS = 30_000

interface Target {
  config: SubscriptionConfig
  endpoint: Endpoint
  isFailing: boolean
  subscription?: Subscription
}

export class EventPosts {
  private readonly node: ReachNode
  private readonly secrets: Secrets
  private readonly log: Log
  private readonly targets = new Set<Target>()

  constructor(node: ReachNode, { secrets, log }: { secrets: Secrets; log: Log }) {
    this.node = node
    this.secrets = secrets
    this.log = log
  }

  /** A subscription whose URL alone has changed stays, so that it misses no event. */
  apply(configs: readonly SubscriptionConfig[]): void {
    const termsOf = ({ event, group, schema }: SubscriptionConfig) => JSON.stringify([event, group, schema])
    const left = new Set(this.targets)
    const added: Target[] = []
    for (const config of configs) {
      const settings = { config, endpoint: new Endpoint(config.url, config.headers, this.secrets) }
      const kept = [...left].find((target) => termsOf(target.config) === termsOf(config))
      if (kept) left.delete(Object.assign(kept, settings))
      else added.push({ ...settings, isFailing: false })
    }
    for (const target of left) {
      target.subscription?.unsubscribe()
      this.targets.delete(target)
    }
    for (const target of added) {
      const { event, group, schema } = target.config
      target.subscription = this.node.subscribe(event, { group, schema }, (value, ctx) => this.post(target, value, ctx))
      this.targets.add(target)
    }
  }

  private async post(target: Target, value: unknown, { event, caller }: EventContext): Promise<void> {
    let timer: NodeJS.Timeout | undefined
    const fault = await new Promise<string | undefined>((resolve) => {
      const request = target.endpoint.post({
        id: randomUUID(),
        body: formatJson({ type: 'event', event, value: value ?? null, caller: callerOf(caller) }, 0),
        onResponse(response) {
          const status = response.statusCode!
          response.resume().once('close', () => resolve(status < 300 ? undefined : `status ${status}`))
        },
        onError: (error) => resolve(codeOf(error))
      })
      request.once('socket', (socket) => socket.unref())
      timer = setTimeout(() => request.destroy(new Error(`no answer in ${POST_MS} ms`)), POST_MS).unref()
    })
    clearTimeout(timer)
    if (fault && !target.isFailing)
      this.log(`warning: Events of ${event} are being dropped: the agent's URL gave ${fault}.`)
    target.isFailing = fault !== undefined
    // The library counts it as dropped.
    if (fault) throw new Error(`The agent's URL gave ${fault}.`)
  }
}
