/** A provider's memory of keys: which are running now, and on disk, which have started and how each ended. */
import { z } from 'zod'
import { BusyMap } from '../../protocol/busy-map.ts'
import type { Subject } from '../../policy/rulebook.ts'
import { answerSchema, failure, type Answer, type Failure } from '../../protocol/failure.ts'
import { defaults } from '../../protocol/limits.ts'
import type { Principal } from '../../protocol/principal.ts'
import { isTaskKey, keyConflict, keyPath, keyStem } from '../keys.ts'
import type { Receipt, Retained } from '../retained.ts'
import { Serial } from '../serial.ts'
import type { Job } from './job.ts'
import type { Exchange } from './session.ts'
import { AS_IDEMPOTENT, ONLY_IF_HELD } from '../../protocol/envelopes.ts'
import { UpdateLog } from '../update-log.ts'
import type { Inbox } from './inbox.ts'
import { rowOf } from '../../protocol/rows.ts'

const RECENT_TASKS = 10_000
const ignore = () => {}

const recordRow = rowOf({
  fingerprint: z.string(),
  idempotent: z.boolean(),
  starts: z.int(),
  answer: answerSchema.optional(),
  /** The run that gave the answer, and how many updates it logged. */
  log: z.tuple([z.int(), z.int()]).optional(),
  /** Whose answer it is, so that the policy can judge it when it is given again. */
  name: z.string().optional(),
  aliases: z.array(z.string()).readonly().optional()
})
const recordSchema = recordRow.schema

const subjectOf = ({ name, aliases }: z.infer<typeof recordSchema>): Subject | undefined =>
  name === undefined ? undefined : { name, aliases }

/** Not "not-run": the call may have run on a disk that has since been replaced. */
const TAKEN_MEANWHILE = failure(
  'KEY_CONFLICT',
  'unknown',
  'This key was used with other input. Give new work a new key.'
)

export const recordKey = (caller: Principal, key: string) => `key/${keyPath(caller, key)}`

export const logName = (keyRecord: string, run: number) => `${keyRecord}/${run}`

export class KeyRecords {
  private readonly retained: Retained
  private readonly agent: string
  private readonly active = new BusyMap<string, Job>()
  /** One look-up per key at a time, or two copies could both find it free. */
  private readonly lookups = new Serial()

  /** Tasks that a closing node has left in its inbox. Their keys are not free, though no job has them. */
  private readonly shelved = new Set<string>()
  /** Saves reading a record only to delete it, when its sender releases it promptly. */
  private readonly recent = new BusyMap<string, Receipt>()
  private readonly inbox: Inbox
  private readonly aliasKeys: (key: string) => string[] | undefined

  constructor(retained: Retained, inbox: Inbox, agent: string, aliasKeys: KeyRecords['aliasKeys']) {
    this.aliasKeys = aliasKeys
    this.inbox = inbox
    this.retained = retained
    this.agent = agent
  }

  /** A task that its sender has never sent here can have no record, so it needs no look at the disk. */
  claimIfNew(job: Job): boolean {
    const { key, sentTo } = job.request
    if (!isTaskKey(key) || sentTo !== undefined || job.isRestored) return false
    const path = recordKey(job.caller, key!)
    if (this.active.has(path) || this.lookups.isBusy(path) || this.shelved.has(path)) return false
    this.active.set((job.keyRecord = path), job)
    return true
  }

  /** Gives the key to `job`, unless another job has it or it has an answer. */
  claim(job: Job, key: string): Promise<Job | Answer | undefined> {
    return this.underKey(job.caller, key, async (path) => {
      const { attempt, attempts = defaults.attempts, capability, fingerprint, flags, sentTo } = job.request
      if (this.shelved.has(path)) return this.inDoubt('is shutting down, and keeps the task for its next start.', false)
      const owner = this.active.get(path)
      if (owner) return owner.request.fingerprint === fingerprint ? owner : keyConflict(capability)
      const stored = await this.retained.get(path, recordSchema)
      if (stored && stored.value.fingerprint !== fingerprint) return keyConflict(capability)
      const { answer, idempotent, log, starts = 0 } = stored?.value ?? {}
      if (log) job.storedLog = new UpdateLog(this.retained, logName(path, log[0]), ...log)
      if (answer) {
        job.storedSubject = subjectOf(stored!.value)
        return answer
      }
      const mayRepeat = idempotent && (job.definition?.offer.idempotent ?? job.isTask) && !(flags & ONLY_IF_HELD)
      // Each start of a task uses an attempt, or one that keeps stopping this node would do so for ever.
      if (stored && (!mayRepeat || (job.isTask && attempt + starts > attempts))) return this.interrupted()
      const isUnproven = !stored && !job.isRestored && sentTo !== undefined && !this.inbox.remembers(sentTo)
      if (isUnproven && !(flags & AS_IDEMPOTENT)) {
        return this.inDoubt('has a data folder from before the task was sent. Find out whether it took effect.', true)
      }
      job.starts = starts
      if (job.isTask) job.request.attempt += starts
      if (job.stage === 'ended') return undefined
      this.active.set(path, job)
      job.keyRecord = path
      job.receipt = stored?.receipt
      return undefined
    })
  }

  settled(): Promise<void> {
    return this.lookups.settled()
  }

  /** The job that has the key now, or else what is stored under it, for a call that was sent before a restart. */
  look(
    caller: Principal,
    key: string,
    fingerprint: string | undefined,
    asker?: Pick<Exchange, 'subject'>
  ): Promise<Job | Answer | undefined> {
    return this.underKey(caller, key, async (path) => {
      const owner = this.active.get(path)
      if (owner) return owner.request.fingerprint === fingerprint ? owner : TAKEN_MEANWHILE
      const stored = await this.retained.get(path, recordSchema)
      if (stored && stored.value.fingerprint !== fingerprint) return TAKEN_MEANWHILE
      if (stored && asker) asker.subject = subjectOf(stored.value)
      return stored && (stored.value.answer ?? this.interrupted())
    })
  }

  /** Whether other callers may be counting on the work under a key, so that one caller's cancellation must spare it. */
  async isShared(caller: Principal, key: string, fingerprint: string | undefined): Promise<boolean> {
    if (isTaskKey(key)) return false
    const found = await this.look(caller, key, fingerprint)
    if (found instanceof Uint8Array || found === TAKEN_MEANWHILE) return true
    return found !== undefined && 'waiters' in found && found.waiters.some(({ isCanceled }) => !isCanceled)
  }

  /** Idempotent work that was cut short ties its key to nobody: it may have been finished elsewhere. */
  holds(caller: Principal, key: string): Promise<boolean> {
    return this.underKey(caller, key, async (path) => {
      if (this.active.has(path)) return true
      const stored = await this.retained.get(path, recordSchema)
      return stored !== undefined && (stored.value.answer !== undefined || !stored.value.idempotent)
    })
  }

  /** Without an answer, records that the job is about to start. */
  record(job: Job, answer?: Answer): Promise<unknown> {
    const { fingerprint, timeLeftMs } = job.request
    const { aliases, idempotent, name } = job.definition!.offer
    const log = job.output?.log
    if (!answer) job.starts++
    const receipt = this.retained.stage(
      job.keyRecord!,
      recordRow.write({
        fingerprint: fingerprint!,
        idempotent,
        starts: job.starts,
        answer,
        log: log && [log.run, log.count],
        name: answer && name,
        aliases: answer && aliases
      }),
      {
        size: answer instanceof Uint8Array ? answer.length : (answer?.message.length ?? 0),
        keepMs: job.isTask ? defaults.uncollectedMs + timeLeftMs : defaults.keyRetentionMs + (answer ? 0 : timeLeftMs),
        sync: true,
        replacing: job.receipt,
        keepsExpiry: job.isTask,
        isFinal: answer !== undefined && !job.isTask
      }
    )
    const recorded = this.retained.staged.then(() => (job.receipt = receipt))
    // Only idempotent work can be started again from the inbox, so only that stays there while it runs.
    if (job.isTask && idempotent && !answer) return both(recorded, this.inbox.add(job))
    return job.inbox ? both(recorded, this.inbox.remove(job, recorded)) : recorded
  }

  erase(job: Job): Promise<void> {
    const { keyRecord, receipt } = job
    const erased =
      receipt && this.retained.delete(keyRecord!, receipt, { sync: true }).then(() => (job.receipt = undefined))
    return both(erased, this.inbox.remove(job))
  }

  release(job: Job): void {
    const { keyRecord, receipt } = job
    if (keyRecord === undefined) return
    this.active.delete(keyRecord)
    if (job.inbox) this.shelved.add(keyRecord)
    if (!receipt || job.output || !isTaskKey(job.request.key)) return
    if (job.isCollected) return this.forget(keyRecord, receipt)
    if (this.recent.size >= RECENT_TASKS) this.recent.clear()
    this.recent.set(keyRecord, receipt)
  }

  /** Deletes what is kept of a task whose sender has its outcome, or returns the job that still has its key. */
  discard(caller: Principal, key: string): Job | undefined {
    const path = recordKey(caller, key)
    const owner = this.active.get(path)
    if (owner || !isTaskKey(key) || this.shelved.has(path)) return owner
    const receipt = this.recent.get(path)
    this.recent.delete(path)
    if (receipt) this.forget(path, receipt)
    else this.discardStored(path).catch(ignore)
    return undefined
  }

  /** What is missed expires by itself. */
  private forget(path: string, receipt: Receipt): void {
    this.retained.delete(path, receipt, { sync: false }).catch(ignore)
  }

  private async discardStored(path: string): Promise<void> {
    const stored = await this.retained.get(path, recordSchema)
    if (!stored || this.active.has(path)) return
    await this.retained.delete(path, stored.receipt, { sync: false })
    const { log } = stored.value
    if (log) await new UpdateLog(this.retained, logName(path, log[0]), ...log).clear()
  }

  /** `work` gets the record's path, which is that of the name under which the key came first. */
  private underKey<T>(caller: Principal, key: string, work: (path: string) => Promise<T>): Promise<T> {
    const own = recordKey(caller, key)
    const others = this.aliasKeys(key)?.map((other) => recordKey(caller, other))
    return this.lookups.run(recordKey(caller, keyStem(key)), () =>
      others ? this.firstInUse([own, ...others]).then((path) => work(path ?? own)) : work(own)
    )
  }

  private async firstInUse(paths: string[]): Promise<string | undefined> {
    for (const path of paths)
      if (this.active.has(path) || this.shelved.has(path) || (await this.retained.get(path, recordSchema))) return path
    return undefined
  }

  private interrupted(): Failure {
    const advice = 'Find out whether it took effect before you run it again, with a new key or as a forced replay.'
    return this.inDoubt(`stopped while it ran this work. ${advice}`, true)
  }

  private inDoubt(what: string, final: boolean): Failure {
    return failure('UNREACHABLE', 'unknown', `"${this.agent}" ${what}`, { final })
  }
}

/** Waits for both, so that neither is still under way when the other's failure is dealt with. */
async function both(first: Promise<unknown> | undefined, second: Promise<unknown>): Promise<void> {
  for (const write of await Promise.allSettled([first, second])) if (write.status === 'rejected') throw write.reason
}
