/** Provides one capability on behalf of an agent outside this process. */
import { isDeepStrictEqual } from 'node:util'
import type { CapabilityHandle, CapabilityOptions, Context, ReachNode } from 'agent-reach'
import { Job } from './job.ts'

export type Log = (line: string) => void

/** Moves a job's messages to an agent and back. */
export interface Way {
  /** Options that hold unless others are given. They may include a `health` function. */
  readonly defaults?: CapabilityOptions
  /** What that function last found. */
  readonly isHealthy?: boolean
  /** Must lead to one of the job's endings. */
  start(job: Job): void
  /**
   * Completes "The agent …" if the agent is out of reach. It is asked at first, after a job is lost, and then until
   * it gives nothing. It never rejects.
   */
  probe?(): string | undefined | Promise<string | undefined>
  /** No more jobs will start. Those under way go on. */
  close?(): void
}

const PROBE_EVERY_MS = 250

export class Adapter {
  private readonly handle: CapabilityHandle
  private readonly log: Log
  private readonly onJob: ((job: Job) => void) | undefined
  private way: Way
  private options: CapabilityOptions
  private fault: string | undefined
  private isReachable = false
  /** Counts the probes, so that a late answer to an old one is ignored. */
  private probes = 0
  private timer: NodeJS.Timeout | undefined
  private isWithdrawn = false

  constructor(
    node: ReachNode,
    name: string,
    options: CapabilityOptions,
    way: Way,
    log: Log,
    onJob?: (job: Job) => void
  ) {
    this.onJob = onJob
    this.way = way
    this.log = log
    this.options = { ...way.defaults, ...options }
    this.handle = node.provide(name, { ...this.options, ready: false }, (input, ctx) => this.run(input, ctx))
    this.recheck()
  }

  get isReady(): boolean {
    return this.isReachable && this.way.isHealthy !== false
  }

  /** Replaces all the options. Jobs under way stay with the way that they took. Changes nothing if it throws. */
  update(options: CapabilityOptions, way = this.way): void {
    const unset = Object.fromEntries(Object.keys(this.options).map((key) => [key, undefined]))
    const next = { ...way.defaults, ...options }
    const changes = Object.entries({ ...unset, ...next }).filter(
      // Only what has changed, so that a weight which an operator has set survives a reload.
      ([key, value]) => !isDeepStrictEqual(value, this.options[key as keyof CapabilityOptions])
    )
    if (changes.length > 0) this.handle.update(Object.fromEntries(changes))
    this.options = next
    if (way !== this.way) this.way.close?.()
    this.way = way
    this.recheck()
  }

  /** Jobs under way go on. */
  withdraw(): void {
    this.isWithdrawn = true
    clearTimeout(this.timer)
    this.handle.withdraw()
    this.way.close?.()
  }

  /** Probes at once. `suspicion` keeps work away for as long as that takes. */
  recheck(suspicion?: string): void {
    if (this.isWithdrawn) return
    clearTimeout(this.timer)
    const probe = ++this.probes
    const conclude = (fault: string | undefined) => {
      if (probe !== this.probes || this.isWithdrawn) return
      this.setFault(fault)
      if (fault !== undefined) this.timer = setTimeout(() => this.recheck(), PROBE_EVERY_MS).unref()
    }
    const verdict = this.way.probe?.()
    if (!(verdict instanceof Promise)) return conclude(verdict)
    if (suspicion !== undefined) this.setFault(suspicion)
    void verdict.then(conclude)
  }

  private setFault(fault: string | undefined): void {
    if (fault === undefined ? this.isReachable : fault === this.fault) return
    const { name } = this.handle
    if (fault !== undefined) this.log(`${name} is not ready: its agent ${fault}`)
    else if (this.fault !== undefined) this.log(`${name} is ready`)
    this.fault = fault
    this.isReachable = fault === undefined
    this.handle.setReady(this.isReachable, fault && `its agent ${fault}`)
  }

  private run(input: unknown, ctx: Context): Promise<unknown> {
    const job = new Job(this.handle.name, input, ctx, this.onLost)
    this.onJob?.(job)
    this.way.start(job)
    return job.outcome
  }

  private readonly onLost = (unreachable: string | undefined) => this.recheck(unreachable)
}
