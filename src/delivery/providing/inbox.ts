/** The tasks that this node has taken and could still start, on disk. */
import { z } from 'zod'
import type { NodeContext } from '../../protocol/context.ts'
import { HIGH_PRIORITY, LOW_PRIORITY, REQUEST } from '../../protocol/envelopes.ts'
import { decodeFrame, encodeFrame } from '../../protocol/frame-codec.ts'
import { pack, unpack } from '../../protocol/codec.ts'
import { inviteLimitsSchema } from '../../trust/invite-limits.ts'
import type { Found, Receipt, Retained } from '../retained.ts'
import { Job } from './job.ts'

const FOLDER = 'inbox/'
const INCARNATIONS_KEPT = 256

const entrySchema = z.object({
  request: z.unknown(),
  caller: z.object({
    id: z.string(),
    team: z.string(),
    agent: z.string(),
    roles: z.array(z.string()),
    invite: z.string(),
    expiresAt: z.number(),
    serial: z.number(),
    lineage: z.array(z.string()).readonly(),
    limits: inviteLimitsSchema.optional()
  }),
  /** By the node's age. */
  deadline: z.number()
})

/** The order of an affinity key's work outranks its priority. */
const rankOf = ({ request: { affinity, flags } }: Job) =>
  affinity !== undefined ? 1 : flags & HIGH_PRIORITY ? 0 : flags & LOW_PRIORITY ? 2 : 1

export interface InboxEntry {
  key: string
  /** Missing if the write failed, though even then the entry may be on the disk. */
  stored: Promise<Receipt | undefined>
  receipt: Receipt | undefined
}

export class Inbox {
  private readonly node: NodeContext
  private readonly retained: Retained
  private readonly parked = new Map<string, Map<Job, () => void>>()
  private incarnations: string[] = []

  constructor(node: NodeContext, retained: Retained) {
    this.node = node
    this.retained = retained
  }

  /** Returns a job for each entry, by priority and then in the order taken. */
  async load(): Promise<Job[]> {
    const { incarnation, store } = this.node
    const key = `${this.retained.prefix}incarnations`
    const saved = await store.get(key)
    this.incarnations = [
      ...(saved ? z.array(z.string()).parse(unpack(saved)) : []).slice(1 - INCARNATIONS_KEPT),
      incarnation
    ]
    // If this fails, the next start says "unknown" of tasks that it could have proved were never started.
    await store.write([[key, pack(this.incarnations)]], { sync: true }).catch(() => {})

    const jobs: Job[] = []
    for (let after: string | undefined = ''; after !== undefined;) {
      const { found, last } = await this.retained.list(FOLDER, after, 64, entrySchema)
      for (const entry of found) jobs.push(this.restore(entry))
      after = last as string | undefined
    }
    return jobs.toSorted((first, second) => rankOf(first) - rankOf(second))
  }

  /** Whether this store was in use during that incarnation, and so would hold a record of any task that it started. */
  remembers(incarnation: string): boolean {
    return this.incarnations.includes(incarnation)
  }

  /** Resolves once the job is on disk. */
  async add(job: Job): Promise<void> {
    if (job.inbox) {
      await job.inbox.stored
      return
    }
    const { caller, request } = job
    const key = FOLDER + this.retained.nextTicket()
    const value = {
      request: encodeFrame(request),
      caller,
      deadline: this.retained.ageMs() + job.deadline - this.node.clock.now()
    }
    const storing = this.retained.put(key, value, { size: request.body.length, keepMs: Infinity, sync: true })
    const entry: InboxEntry = {
      key,
      receipt: undefined,
      stored: storing.then(
        (receipt) => (entry.receipt = receipt),
        () => undefined
      )
    }
    job.inbox = entry
    await storing
    job.isStored = true
  }

  /** `replacedBy` is the write of the record that takes over, which must not be later than this. */
  async remove(job: Job, replacedBy?: Promise<unknown>): Promise<void> {
    const entry = job.inbox
    if (!entry) return
    if (!entry.receipt) await Promise.all([entry.stored, replacedBy])
    await this.retained.delete(entry.key, entry.receipt, { sync: true })
    job.inbox = undefined
  }

  /** Resolves once the job's capability is provided. */
  park(job: Job): Promise<undefined> {
    const name = job.request.capability
    const jobs = this.parked.get(name) ?? new Map<Job, () => void>()
    this.parked.set(name, jobs)
    job.whenEnded(() => jobs.delete(job))
    return new Promise((resolve) => jobs.set(job, () => resolve(undefined)))
  }

  unpark(capability: string): void {
    for (const resume of this.parked.get(capability)?.values() ?? []) resume()
    this.parked.delete(capability)
  }

  private restore({ key, value, receipt }: Found<z.infer<typeof entrySchema>>): Job {
    const request = decodeFrame(value.request, () => undefined)
    if (request?.kind !== REQUEST) throw new Error('a task in its inbox cannot be read')
    const caller = Object.freeze({ ...value.caller, roles: Object.freeze(value.caller.roles) })
    const job = new Job(request, caller, undefined, this.node.clock.now() + value.deadline - this.retained.ageMs())
    job.inbox = { key, receipt, stored: Promise.resolve(receipt) }
    job.isStored = true
    return job
  }
}
