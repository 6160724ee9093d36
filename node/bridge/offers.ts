/** The capabilities of one session of a bridge, and their jobs under way. */
import type { ReachNode } from 'agent-reach'
import { messageOf } from '../failure.ts'
import { Adapter, type Log } from '../provide/adapter.ts'
import type { Job } from '../provide/job.ts'
import type { Offer } from './bridge.ts'

export class Offers {
  private readonly node: ReachNode
  private readonly log: Log
  private readonly adapters = new Map<string, Adapter>()
  private readonly jobs = new Set<Job>()
  private isWithdrawn = false

  constructor(node: ReachNode, log: Log) {
    this.node = node
    this.log = log
  }

  replace(offers: ReadonlyMap<string, Offer>): void {
    if (this.isWithdrawn) return
    for (const name of this.adapters.keys()) if (!offers.has(name)) this.drop(name)
    for (const [name, { options, way }] of offers) {
      try {
        const adapter = this.adapters.get(name)
        if (adapter) adapter.update(options, way)
        else this.adapters.set(name, new Adapter(this.node, name, options, way, this.log, this.track))
      } catch (error) {
        this.drop(name)
        this.log(`warning: ${name} is left out: ${messageOf(error)}`)
      }
    }
  }

  /** For good. Resolves once the jobs under way have ended. */
  async withdraw(): Promise<void> {
    this.replace(new Map())
    this.isWithdrawn = true
    await Promise.allSettled([...this.jobs].map(({ outcome }) => outcome))
  }

  loseJobs(why: string): void {
    for (const job of this.jobs) job.lose(`is out of reach: ${why.replace(/\.$/, '')}`)
  }

  private drop(name: string): void {
    this.adapters.get(name)?.withdraw()
    this.adapters.delete(name)
  }

  private readonly track = (job: Job) => {
    const forget = () => this.jobs.delete(job)
    this.jobs.add(job)
    job.outcome.then(forget, forget)
  }
}
