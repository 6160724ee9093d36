/** Records one process's `callAll`, and the events that it publishes and handles. */
import type { AgentOutcome, CallAllOptions, EventHandler, ReachNode, Subscription } from '../api.ts'
import type { ReachEvent } from '../protocol/events.ts'
import { fingerprint } from './fingerprint.ts'
import type { Gate } from './gated-tasks.ts'
import type { Recorder } from './recorder.ts'
import { watchAnswers } from './stream-witness.ts'
import type { FanOutRecord } from './task-history.ts'
import { asSeenBy } from './teams.ts'
import type { Request, Who } from './witness.ts'

export class FanOutWitness {
  private readonly recorder: Recorder
  private readonly node: string
  private readonly who: Who
  private readonly gate: Gate
  private readonly subscriptions = new Map<string, number>()
  /** A node that knows providers announces a call for each agent, in order, before `callAll` returns. */
  private branches: string[] | undefined

  constructor(recorder: Recorder, who: Who, gate: Gate) {
    this.recorder = recorder
    this.node = who.node
    this.who = who
    this.gate = gate
  }

  observe(event: ReachEvent): void {
    if (event.type === 'call.started') this.branches?.push(event.call)
  }

  async callAll(request: Request<CallAllOptions>, callAll: ReachNode['callAll']): Promise<AgentOutcome[]> {
    const { recorder, node } = this
    const { capability, input, options } = request
    const record: FanOutRecord = { node, capability: asSeenBy(this.who, capability), startedAt: recorder.now }
    if ((options?.version ?? options?.tags ?? options?.minSuccessRate) !== undefined) record.isNarrowed = true
    const ids: string[] = (this.branches = [])
    const calling = this.gate(() => callAll(capability, input, watchAnswers(recorder, options)))
    this.branches = undefined
    if (!recorder.settings.calls) return calling
    recorder.history.fanOuts.push(record)
    const given = await calling
    const outcomes = given.map((branch, index) => ({
      agent: asSeenBy(this.who, branch.agent),
      id: ids.length === given.length ? ids[index] : undefined,
      ...(branch.ok ? { result: fingerprint(branch.result) } : { outcome: branch.error.outcome })
    }))
    record.end = { at: recorder.now, outcomes }
    return given
  }

  publish(event: string, value: unknown, publish: () => void): void {
    const { history, settings, now: at } = this.recorder
    publish()
    if (settings.calls)
      history.published.push({ at, publisher: this.node, event: asSeenBy(this.who, event), value: fingerprint(value) })
  }

  subscribe(node: ReachNode, name: string, second: any, third: any): Subscription {
    const { recorder } = this
    const event = asSeenBy(this.who, name)
    const subscription = this.subscriptions.get(event) ?? 0
    this.subscriptions.set(event, subscription + 1)
    const watch =
      (handler: EventHandler): EventHandler =>
      (given, ctx) => {
        const publisher = recorder.namesById.get(ctx.caller.id) ?? ctx.caller.id
        const value = second.schema === undefined ? fingerprint(given) : undefined
        const where = { node: this.node, group: second.group, subscription }
        recorder.history.handled.push({ at: recorder.now, publisher, event, value, ...where })
        return handler(given, ctx)
      }
    const watched = (given: any) => (typeof given === 'function' && recorder.settings.calls ? watch(given) : given)
    const handle = node.subscribe(name, watched(second), watched(third))
    const { history, settings, now: at } = recorder
    if (settings.calls) history.subscribed.push({ at, node: this.node, event, group: second.group })
    return handle
  }
}
