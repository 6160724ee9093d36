/** The agents of a random run, and the calls that they make. */
import type { CallOptions, Context } from '../../api.ts'
import type { RoutingOptions } from '../../routing/interface.ts'
import { ReachError } from '../../protocol/errors.ts'
import { SECOND } from '../../protocol/limits.ts'
import type { NodeProcess, TestNetwork, TestNode } from '../interface.ts'
import { EventTraffic } from './event-traffic.ts'
import { answerTo, expected, lineOptions, type Order } from './orders.ts'
import { TaskTraffic } from './task-traffic.ts'

/** Over one message, so that it travels in pieces. */
const LARGE_BYTES = 1200 * 1024
const LARGE_CHANCE = 0.002

interface Request {
  capability: string
  order: Order
  key?: string
}

/** `charge` and `book` must not run twice. `mixed` is idempotent at some providers only. */
const KEYABLE = ['charge', 'charge', 'book', 'lookup', 'plan']
const CAPABILITIES = [...KEYABLE, 'mixed']
/** By an order's serial number, so that a repeat of its key has the same. Most have none. */
const ROUTING: RoutingOptions[] = [{ version: '^1' }, { version: '^2' }, { prefer: 'cheap' }, { minSuccessRate: 0.7 }]

export class Workload {
  readonly tasks: TaskTraffic
  private readonly events: EventTraffic
  private readonly net: TestNetwork
  private readonly onMoment: (node: TestNode) => void
  private readonly callers: TestNode[] = []
  private readonly keyed: Request[] = []
  private readonly underWay: Array<Promise<unknown>> = []
  private readonly taskShare: number
  private serial = 0

  /** `onMoment` hears when a node has just begun or ended some work, which is when a fault can do most harm. */
  constructor(net: TestNetwork, onMoment: (node: TestNode) => void) {
    this.net = net
    this.onMoment = onMoment
    this.tasks = new TaskTraffic(net, () => this.newOrder(), onMoment)
    this.events = new EventTraffic(net)
    this.taskShare = net.random.pick([0.1, 0.4, 0.8])
  }

  async addNodes(): Promise<void> {
    const { net } = this
    const { pick } = net.random
    const graceMs = pick([0, 500, 10 * SECOND])
    const concurrency = pick([1, 2, 256])
    const join = (node: NodeProcess) => {
      this.events.subscribe(node)
      this.tasks.resume(node)
    }
    for (const name of ['p1', 'p2', 'p3'].slice(0, pick([1, 2, 2, 3]))) {
      await net.add(name, { agent: name === 'p3' ? 'partner' : 'provider', graceMs }, (node) => {
        this.provide(name, node, concurrency)
        join(node)
      })
    }
    for (const name of ['c1', 'c2'].slice(0, pick([1, 2, 2]))) {
      const bootstrap = [pick(net.nodes)]
      this.callers.push(await net.add(name, { agent: 'client', graceMs, bootstrap }, join))
    }
  }

  /** Reaches out once, in some way, if the node that it picks is running. */
  step(): void {
    const { chance, pick, between } = this.net.random
    const node = pick(chance(0.15) ? this.net.nodes : this.callers)
    if (node.state !== 'running') return
    if (chance(0.08)) return this.events.publish(node)
    if (chance(this.taskShare)) return this.tasks.step(node)
    const request = this.keyed.length > 0 && chance(0.3) ? pick(this.keyed.slice(-5)) : this.newRequest()
    const { capability, key } = request
    const order = key !== undefined && chance(0.03) ? this.newOrder() : request.order
    if (key === undefined && chance(0.1)) return node.notify(capability, order, { timeoutMs: 5 * SECOND })
    const options: CallOptions = { key, timeoutMs: chance(0.2) ? between(1, 300) : between(2, 15) * SECOND }
    Object.assign(options, ROUTING[request.order.serial % 12])
    if (chance(0.2)) options.attempts = pick([1, 2, 5])
    if (chance(0.3)) options.waitForProvider = chance(0.5)
    if (chance(0.1)) {
      const controller = new AbortController()
      options.signal = controller.signal
      void this.net.sleep(between(0, pick([10, 500]))).then(() => controller.abort())
    }
    if (chance(0.8)) options.onAsk = answerTo
    this.onMoment(node)
    if (key === undefined && chance(0.1))
      return void this.underWay.push(node.callAll(capability, order, options).catch(expected))
    if (chance(0.7)) options.onProgress = chance(0.8) ? () => {} : () => this.net.sleep(between(0, 30))
    // A replica finds a key only under the same affinity, so keyed calls have none.
    if (key === undefined) Object.assign(options, lineOptions(this.net.random, capability))
    this.underWay.push(node.call(capability, order, options).catch(expected))
  }

  /** Asks again for every key from every caller, which shows up any result that has been lost. */
  async repeatKeys(): Promise<void> {
    await Promise.all(this.underWay)
    for (const node of this.callers) {
      const repeat = ({ capability, order, key }: Request) =>
        node.call(capability, order, { key, timeoutMs: 20 * SECOND }).catch(expected)
      await Promise.all(this.keyed.map(repeat))
    }
  }

  /** Rejects if the faults have left anything behind that stops plain calls, such as a slot that was never freed. */
  async callEveryProvider(): Promise<void> {
    const providers = this.net.nodes.filter((node) => !this.callers.includes(node))
    const requests = providers.flatMap(({ id }) => ['charge', 'lookup', 'plan'].map((name) => ({ name, to: id })))
    for (const node of this.callers) {
      const call = ({ name, to }: (typeof requests)[number]) =>
        node.call(name, { serial: ++this.serial, ms: 0 }, { to })
      // An idle link may learn only from its next call that the other end has lost power, and that call is `unknown`.
      const again = (error: Error, request: (typeof requests)[number]) =>
        error.message.includes('restarted, and has no record') ? call(request) : Promise.reject(error)
      await Promise.all(requests.map((request) => call(request).catch((error: Error) => again(error, request))))
    }
  }

  private newRequest(): Request {
    const { chance, pick } = this.net.random
    const order = this.newOrder()
    if (chance(0.55)) return { capability: pick(CAPABILITIES), order }
    const request = { capability: pick(KEYABLE), order, key: `k${order.serial}` }
    this.keyed.push(request)
    return request
  }

  private newOrder(): Order {
    const { chance, pick, between } = this.net.random
    const order: Order = { serial: ++this.serial, ms: Math.round(between(0, pick([0, 0, 20, 300, 2 * SECOND]))) }
    if (chance(0.2)) order.mishap = pick(['throws', 'throws-once', 'declines-once', 'ignores-abort'] as const)
    if (chance(0.3)) order.updates = pick([1, 2, 5])
    if (chance(0.12)) order.questions = pick([1, 1, 2])
    if (chance(0.3)) order.delegates = true
    if (chance(LARGE_CHANCE)) order.load = new Uint8Array(LARGE_BYTES).fill(order.serial)
    return order
  }

  private provide(name: string, node: NodeProcess, concurrency: number): void {
    // No two runs give the same result, so a second run cannot pass for the first.
    const finish = (order: Order, ctx: Context) => {
      this.onMoment(this.net.node(name))
      if (order.mishap === 'throws' || (order.mishap === 'throws-once' && ctx.attempt === 1)) throw new Error('mishap')
      return { order, run: ++this.serial }
    }
    const converse = async (order: Order, ctx: Context) => {
      const { updates = 0, questions = 0, ms } = order
      const run = ++this.serial
      for (let index = 0; index < updates; index++) {
        await ctx.progress({ run, index })
        if (index % 2 === 0) await node.sleep(ms / updates / 2, ctx.signal)
      }
      const answers = Promise.all(Array.from({ length: questions }, (_, index) => ctx.ask({ run, index })))
      await (questions ? Promise.race([answers, this.tasks.diskLost.then(() => node.sleep(2 * SECOND))]) : answers)
      return labour(order, ctx)
    }
    const work = (order: Order, ctx: Context) => (order.updates || order.questions ? converse : labour)(order, ctx)
    const labour = (order: Order, ctx: Context) => {
      if (order.mishap === 'declines-once' && ctx.attempt === 1) {
        throw new ReachError('DECLINED', 'Nothing was done.', { outcome: 'not-run' })
      }
      if (order.ms === 0) return finish(order, ctx)
      this.onMoment(this.net.node(name))
      const signal = order.mishap === 'ignores-abort' ? undefined : ctx.signal
      return node.sleep(order.ms, signal).then(() => finish(order, ctx))
    }
    const nest = async (order: Order, ctx: Context) => {
      const inner = order.serial % 2 === 0 ? order : { serial: order.serial, ms: order.ms }
      const capability = order.serial % 3 === 0 ? 'lookup' : 'charge'
      const charged: unknown = order.delegates
        ? await this.tasks.delegate(node, ctx, capability, inner)
        : await ctx.call(capability, inner, { onAsk: answerTo, onProgress: ctx.progress })
      return { charged, ...finish(order, ctx) }
    }
    const traits = name === 'p2' ? { version: '2.0.0', weight: 0.5, cost: 1 } : { version: '1.0.0', cost: 2 }
    node.provide('charge', { concurrency, ...traits }, work)
    node.provide('lookup', { concurrency, ...traits, idempotent: true }, work)
    node.provide('mixed', { concurrency, idempotent: name === 'p1' }, work)
    node.provide('book', { concurrency }, nest)
    node.provide('plan', { concurrency, idempotent: true }, nest)
  }
}
