/** A provider's memory of keys: which are running now, and on disk, which have started and how each ended. */
import { z } from 'zod'
import { answerSchema, failure, type Answer, type Failure } from '../../protocol/failure.ts'
import { defaults } from '../../protocol/limits.ts'
import type { Principal } from '../../protocol/principal.ts'
import { keyConflict, keyPath } from '../keys.ts'
import type { Retained } from '../retained.ts'
import type { Job } from './job.ts'

const recordSchema = z.object({ fingerprint: z.string(), idempotent: z.boolean(), answer: answerSchema.optional() })

const recordKey = (caller: Principal, key: string) => `key/${keyPath(caller, key)}`

export class KeyRecords {
  private readonly retained: Retained
  private readonly agent: string
  private readonly active = new Map<string, Job>()
  /** One look-up per key at a time, or two copies could both find it free. */
  private readonly lookups = new Map<string, Promise<unknown>>()

  constructor(retained: Retained, agent: string) {
    this.retained = retained
    this.agent = agent
  }

  /** Gives the key to `job`, unless another job has it or it has an answer. */
  claim(job: Job, key: string): Promise<Job | Answer | undefined> {
    const path = recordKey(job.caller, key)
    return this.inTurn(path, async () => {
      const { capability, fingerprint } = job.request
      const owner = this.active.get(path)
      if (owner) return owner.request.fingerprint === fingerprint ? owner : keyConflict(capability)
      const stored = await this.retained.get(path, recordSchema)
      if (stored && stored.value.fingerprint !== fingerprint) return keyConflict(capability)
      if (stored?.value.answer) return stored.value.answer
      if (stored && !(stored.value.idempotent && job.definition?.offer.idempotent)) return this.interrupted()
      if (job.stage === 'ended') return undefined
      this.active.set(path, job)
      job.keyRecord = path
      job.receipt = stored?.receipt
      return undefined
    })
  }

  /** The job that has the key now, or else what is stored under it. */
  look(caller: Principal, key: string): Promise<Job | Answer | undefined> {
    const path = recordKey(caller, key)
    return this.inTurn(path, async () => {
      const owner = this.active.get(path)
      if (owner) return owner
      const stored = await this.retained.get(path, recordSchema)
      return stored && (stored.value.answer ?? this.interrupted())
    })
  }

  /** Without an answer, records that the job is about to start. */
  async record(job: Job, answer?: Answer): Promise<void> {
    const { fingerprint, timeLeftMs } = job.request
    job.receipt = await this.retained.put(
      job.keyRecord!,
      { fingerprint, idempotent: job.definition?.offer.idempotent, answer },
      {
        size: answer instanceof Uint8Array ? answer.length : (answer?.message.length ?? 0),
        keepMs: defaults.keyRetentionMs + (answer ? 0 : timeLeftMs),
        sync: true,
        replacing: job.receipt
      }
    )
  }

  async erase(job: Job): Promise<void> {
    if (job.receipt) await this.retained.delete(job.keyRecord!, job.receipt, { sync: true })
    job.receipt = undefined
  }

  release(job: Job): void {
    if (job.keyRecord) this.active.delete(job.keyRecord)
  }

  private interrupted(): Failure {
    const advice = 'Find out whether it took effect, and use a new key to run it again.'
    return failure('UNREACHABLE', 'unknown', `"${this.agent}" stopped while it ran the work under this key. ${advice}`)
  }

  private inTurn<T>(path: string, work: () => Promise<T>): Promise<T> {
    const result = this.lookups.get(path)?.then(work) ?? work()
    const turn = result.catch(() => {}).finally(() => this.lookups.get(path) === turn && this.lookups.delete(path))
    this.lookups.set(path, turn)
    return result
  }
}
