/** The tasks of a random run, and all that their senders do with them. */
import type { Context, SendOptions, Task } from '../../api.ts'
import { MINUTE, SECOND } from '../../protocol/limits.ts'
import type { NodeProcess, TestNetwork, TestNode } from '../interface.ts'
import { hasEnded } from '../task-witness.ts'
import { AFFINITIES, answerTo, expected, lineOptions, type Order } from './orders.ts'

const CAPABILITIES = ['charge', 'charge', 'book', 'lookup', 'lookup', 'plan', 'mixed']
/** Long enough that a task which has stalled cannot pass for one that has run out of time. */
const PATIENT_MS = 60 * MINUTE
const LOOK_EVERY_MS = 400

interface Request {
  capability: string
  order: Order
  options: SendOptions
}

export class TaskTraffic {
  private readonly net: TestNetwork
  private readonly newOrder: () => Order
  private readonly onMoment: (node: TestNode) => void
  private readonly processes = new Map<string, NodeProcess>()
  private readonly keyed: Request[] = []
  private readonly sent: Array<{ node: TestNode; id: string }> = []
  private answers = 0
  private onDiskLost!: () => void
  /** Resolves at the end of a run in which a disk was lost, and with it perhaps all who could answer some question. */
  readonly diskLost = new Promise<void>((resolve) => (this.onDiskLost = resolve))

  constructor(net: TestNetwork, newOrder: () => Order, onMoment: (node: TestNode) => void) {
    this.net = net
    this.newOrder = newOrder
    this.onMoment = onMoment
  }

  /** A program that starts takes up the tasks that its last run left. */
  resume(process: NodeProcess): void {
    const isRestart = this.processes.has(process.id)
    this.processes.set(process.id, process)
    if (!isRestart) return
    void process.tasks({ limit: 1000 }).then((tasks) => {
      for (const { id, state } of tasks) {
        if (!hasEnded(state) || this.net.random.chance(0.2)) this.follow(process, process.task(id), true)
      }
    }, expected)
  }

  step(node: TestNode): void {
    const { chance } = this.net.random
    const process = this.processes.get(node.id)!
    this.onMoment(node)
    const acting = chance(0.75) ? this.send(node, process) : chance(0.4) ? this.cancel(node) : this.sortLetters(process)
    acting.catch(expected)
  }

  /** Nested work, as a task that its parent awaits. */
  async delegate(process: NodeProcess, ctx: Context, capability: string, order: Order): Promise<unknown> {
    const task = await ctx.send(capability, order, { onAsk: answerTo })
    this.follow(process, task, false)
    return task.result()
  }

  /** Rejects if a task has stalled. Only a lost disk can leave one with nothing to wait for but its deadline. */
  async finish(): Promise<void> {
    const { net } = this
    net.heal()
    const isDiskLost = net.history.faults.some(({ diskAsOf }) => diskAsOf !== undefined)
    if (isDiskLost) this.onDiskLost()
    const open = async () => {
      const lists = net.nodes.map(async (node) =>
        (await node.tasks({ limit: 1000 })).map((task) => ({ node, ...task }))
      )
      return (await Promise.all(lists)).flat().filter(({ state }) => !hasEnded(state))
    }
    const limit = net.now + (isDiskLost ? 20 * SECOND : 4 * MINUTE)
    for (let tasks = await open(); tasks.length > 0; tasks = await open()) {
      const ends = Promise.all(tasks.map(({ node, id }) => node.task(id).result().catch(expected)))
      if (net.now < limit) await net.until(ends, { timeoutMs: limit - net.now }).catch(expected)
      else if (isDiskLost) await Promise.all(tasks.map(({ node, id }) => node.task(id).cancel()))
      else throw new Error(`Tasks have stalled: ${JSON.stringify(tasks.map(({ id, state }) => [id, state]))}`)
    }
  }

  /** Rejects if the faults have left anything behind that stops new tasks, such as a turn that was never passed on. */
  async sendToEveryLine(): Promise<void> {
    const senders = new Set(this.sent.map(({ node }) => node))
    const sendOne = async (node: TestNode, affinity: string | undefined) => {
      const order = { serial: this.newOrder().serial, ms: 0 }
      await (await node.send('charge', order, { affinity, timeoutMs: MINUTE })).result()
    }
    await Promise.all([...senders].flatMap((node) => [undefined, ...AFFINITIES].map((key) => sendOne(node, key))))
  }

  private async send(node: TestNode, process: NodeProcess): Promise<void> {
    const { chance, pick, between } = this.net.random
    const isRepeat = this.keyed.length > 0 && chance(0.15)
    const { capability, order, options } = isRepeat ? pick(this.keyed.slice(-4)) : this.newRequest()
    const onAsk = chance(0.5) ? answerTo : undefined
    const task = await process.send(capability, order, { ...options, onAsk })
    this.sent.push({ node, id: task.id })
    if (chance(0.3)) task.accepted().catch(expected)
    this.follow(process, task, !onAsk && order.questions !== undefined)
    if (chance(0.08)) await process.sleep(between(0, pick([10, 500]))).then(() => task.cancel())
  }

  private newRequest(): Request {
    const { random } = this.net
    const { chance, pick, between } = random
    const [capability, order] = [pick(CAPABILITIES), this.newOrder()]
    const timeoutMs = chance(0.6) ? PATIENT_MS : Math.ceil(between(0, pick([300, 5 * SECOND, 15 * SECOND])))
    const request = { capability, order, options: { ...lineOptions(random, capability), timeoutMs } as SendOptions }
    if (chance(0.2)) request.options.attempts = pick([1, 2, 5])
    if (capability !== 'mixed' && chance(0.3)) {
      request.options.key = `t${order.serial}`
      this.keyed.push(request)
    }
    return request
  }

  private async cancel(node: TestNode): Promise<void> {
    const own = this.sent.filter((task) => task.node === node).slice(-4)
    if (own.length > 0) await node.task(this.net.random.pick(own).id).cancel()
  }

  private async sortLetters(process: NodeProcess): Promise<void> {
    const { chance, pick } = this.net.random
    const letters = await process.deadLetters.list()
    if (letters.length === 0) return
    const { id, error } = await process.deadLetters.inspect(pick(letters).id)
    if (chance(0.2)) return process.deadLetters.discard(id)
    const force = error?.outcome === 'unknown' && chance(0.8)
    this.follow(process, await process.deadLetters.replay(id, { force }), true)
  }

  private follow(process: NodeProcess, task: Task, mayNeedAnswers: boolean): void {
    const { chance, between } = this.net.random
    const read = async () => {
      for await (const _ of task.updates()) if (chance(0.2)) await process.sleep(between(0, 300))
    }
    const answer = async () => {
      for (let pauseMs = 20; ; pauseMs = Math.min(2 * pauseMs, LOOK_EVERY_MS)) {
        const { state, asks } = await task.status()
        if (hasEnded(state)) return
        if (asks) await task.answer(++this.answers).catch(expected)
        await process.sleep(pauseMs)
      }
    }
    if (chance(0.7)) read().catch(expected)
    if (chance(0.7)) task.result().catch(expected)
    if (mayNeedAnswers) answer().catch(expected)
  }
}
