/** Steady calls, begun on schedule whether or not earlier ones have ended, as independent users would make them. */
import type { CallOptions, Outcome, ReachError } from 'agent-reach'
import type { NodeRef, TestNetwork, TestNode } from 'agent-reach/testing'
import { z } from 'zod'
import { checked } from './mistakes.ts'
import type { Places } from './places.ts'

export interface LoadOptions {
  /** They take turns. One that is not running misses its turn. */
  from: NodeRef | readonly NodeRef[]
  capability: string
  /** Over all the callers. Defaults to 20. */
  perSecond?: number
  /** A value, or a function of the call's number. Defaults to that number. */
  input?: unknown
  options?: CallOptions | ((index: number) => CallOptions)
}

export interface LoadCall {
  index: number
  node: string
  startedAt: number
  latencyMs: number
  ok: boolean
  result?: unknown
  code?: string
  outcome?: Outcome
}

export interface Tally {
  calls: LoadCall[]
  ok: LoadCall[]
  failed: LoadCall[]
  /** NaN where there was no call. */
  slowestMs: number
}

const optionsSchema = z.strictObject({
  from: z.custom<LoadOptions['from']>((from) => from != null && [from].flat().length > 0, 'expected one node or more'),
  capability: z.string(),
  perSecond: z.number().positive().max(100_000).default(20),
  input: z.unknown().optional(),
  options: z.unknown().optional()
})

const LIKELY_SLIPS = new Set(['HANDLER_FAILED', 'NO_PROVIDER', 'INVALID_INPUT', 'INVALID_OUTPUT', 'TOO_LARGE'])

const valueFor = (index: number, given: unknown) => (typeof given === 'function' ? given(index) : given)

export class Load {
  readonly #net: TestNetwork
  readonly #options: z.output<typeof optionsSchema>
  readonly #ended: LoadCall[] = []
  readonly #open = new Set<Promise<void>>()
  readonly #explained = new Set<string>()
  #isStopped = false

  constructor(net: TestNetwork, places: Places, options: LoadOptions) {
    this.#net = net
    this.#options = checked(optionsSchema, options, 'load({ from, capability, perSecond, input, options })')
    const callers = [this.#options.from].flat().map((ref) => net.node(ref as string))
    // Left unhandled, a failure here ends the scenario.
    void places.during(() => new Promise((_resolve, reject) => void this.#run(callers, reject).catch(reject)))
  }

  /** Begins no more calls, and waits for those under way. */
  async stop(): Promise<Tally> {
    this.#isStopped = true
    await Promise.all(this.#open)
    return this.between(0)
  }

  /** The calls that were begun in that time, and have ended. */
  between(from: number, to = Infinity): Tally {
    checked(z.object({ from: z.number(), to: z.number().or(z.literal(Infinity)) }), { from, to }, 'times from net.now')
    const calls = this.#ended
      .filter(({ startedAt }) => from <= startedAt && startedAt < to)
      .toSorted((a, b) => a.index - b.index)
    return {
      calls,
      ok: calls.filter(({ ok }) => ok),
      failed: calls.filter(({ ok }) => !ok),
      slowestMs: calls.length > 0 ? calls.reduce((most, { latencyMs }) => Math.max(most, latencyMs), 0) : NaN
    }
  }

  async #run(callers: TestNode[], fail: (error: unknown) => void): Promise<void> {
    const startedAt = this.#net.now
    let wokeAt = startedAt
    for (let index = 0; ; index++) {
      const dueAt = startedAt + (index * 1000) / this.#options.perSecond
      // A real timer is often late, and then every call that has come due goes at once.
      if (dueAt > wokeAt) {
        await this.#net.sleep(Math.max(0, dueAt - this.#net.now))
        wokeAt = this.#net.now
      }
      if (this.#isStopped) return
      const caller = callers[index % callers.length]!
      if (caller.state !== 'running') continue
      const call = this.#call(caller, index).catch(fail)
      this.#open.add(call)
      void call.then(() => this.#open.delete(call))
    }
  }

  /** The timeline counts failures by code, and for these the code alone would hide a slip in the scenario. */
  #explain({ code, message }: ReachError): void {
    if (!LIKELY_SLIPS.has(code) || this.#explained.has(code)) return
    this.#explained.add(code)
    this.#net.note(`The first ${code}: ${message}`)
  }

  async #call(caller: TestNode, index: number): Promise<void> {
    const { capability, input = index, options } = this.#options
    const startedAt = this.#net.now
    const end = await caller.call(capability, valueFor(index, input), valueFor(index, options)).then(
      (result: unknown) => ({ ok: true, result }),
      (error: ReachError) => {
        if (error.code === 'INVALID_OPTION' && error.outcome === 'not-run') throw error
        this.#explain(error)
        return { ok: false, code: error.code, outcome: error.outcome }
      }
    )
    this.#ended.push({ index, node: caller.name, startedAt, latencyMs: this.#net.now - startedAt, ...end })
  }
}
