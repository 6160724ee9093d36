/** Work that waits at this node for an operator's word. A task waits in the inbox, and its verdict is kept beside it. */
import { z } from 'zod'
import type { AuditLog } from '../audit/audit-log.ts'
import { aboutJob, sourceOf } from '../audit/entries.ts'
import type { Inbox } from '../delivery/providing/inbox.ts'
import type { Job } from '../delivery/providing/job.ts'
import { storeFailure, type Receipt, type Retained } from '../delivery/retained.ts'
import { digestOf } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import { quote, ReachError } from '../protocol/errors.ts'
import { refusal, type Failure } from '../protocol/failure.ts'
import { limits, SECOND } from '../protocol/limits.ts'
import type { Principal } from '../protocol/principal.ts'

const FOLDER = 'verdict/'
const VERDICT_BYTES = 256

const verdictSchema = z.object({ approve: z.boolean(), by: z.string(), reason: z.string().optional() })
type Verdict = z.infer<typeof verdictSchema>

export interface Pending {
  id: string
  job: Job
  /** Missing where the capability asks for approval in code. */
  rule: string | undefined
  since: number
  /** Only `open` is listed, and can be decided. */
  stage: 'storing' | 'open' | 'deciding'
  settle(verdict: Verdict, receipt: Receipt | undefined): void
}

/** Covers the input, so that a sender cannot swap it after an operator has read it. A restart does not change it. */
function idOf({ caller, callId, request: { body, capability, key } }: Job): string {
  return digestOf(JSON.stringify([caller.id, callId, key, capability, digestOf(body)]))
}

const notRun = (code: string, message: string) => new ReachError(code, message, { outcome: 'not-run', final: true })

export class Approvals {
  private readonly node: NodeContext
  private readonly retained: Retained
  private readonly audit: AuditLog
  private readonly inbox: () => Inbox
  private readonly pending = new Map<string, Pending>()

  constructor(node: NodeContext, retained: Retained, audit: AuditLog, inbox: () => Inbox) {
    this.node = node
    this.retained = retained
    this.audit = audit
    this.inbox = inbox
  }

  list(): Pending[] {
    return [...this.pending.values()].filter(({ job, stage }) => stage === 'open' && job.stage === 'admitting')
  }

  get(id: string): Pending {
    const found = this.list().find((each) => each.id === id)
    if (found) return found
    throw notRun(
      'NO_SUCH_APPROVAL',
      `Nothing waits at "${this.node.self.principal.agent}" for the approval ${quote(id)}. ` +
        'It may have been decided, canceled or have expired. `reach approvals` lists what waits.'
    )
  }

  /** Resolves with nothing once the job is approved. */
  ask(job: Job, rule: string | undefined): Failure | Promise<Failure | undefined> {
    const id = idOf(job)
    const full = this.refusalIfFull(job, id)
    if (full) return full
    return new Promise((resolve) => {
      const settle: Pending['settle'] = (verdict, receipt) => {
        leave()
        if (verdict.approve) job.span.note(this.node.clock.now(), { type: 'approved', agent: verdict.by })
        // Unsynced, but the record of the start that follows it is.
        if (receipt && verdict.approve)
          job.beforeStart = () => void this.retained.delete(FOLDER + id, receipt, { sync: false }).catch(() => {})
        resolve(verdict.approve ? undefined : refusedBy(job, verdict))
      }
      const pending: Pending = { id, job, rule, since: this.node.clock.now(), stage: 'storing', settle }
      const leave = () => {
        job.awaitsApproval = false
        if (this.pending.get(id) === pending) this.pending.delete(id)
      }
      this.pending.set(id, pending)
      job.awaitsApproval = true
      job.whenEnded(leave)
      this.open(pending).catch((error) => resolve(storeFailure(error, `"${this.node.self.principal.agent}"`)))
    })
  }

  /** Resolves once the verdict, and its entry in the audit log, are on disk. */
  async decide(id: string, operator: Principal, { approve, reason }: Omit<Verdict, 'by'>): Promise<void> {
    const pending = this.get(id)
    const { job } = pending
    const about = { ...aboutJob(job), caller: operator }
    if (job.caller.agent === operator.agent) {
      const message = `"${operator.agent}" sent this work, so another operator must decide it.`
      this.audit.add('refusal', 'call.denied', { ...about, detail: message })
      throw notRun('DENIED', `${message} \`reach invite <name> --role operator\` makes one.`)
    }
    const verdict = { approve, by: operator.agent, reason }
    const keepMs = job.deadline - this.node.clock.now()
    const detail = `${id}, from "${job.caller.agent}"${reason ? `: ${reason}` : ''}`
    pending.stage = 'deciding'
    try {
      // The log comes first, so that no approval can take effect unrecorded.
      await this.audit.addNow('approval', approve ? 'approval.granted' : 'approval.refused', { ...about, detail })
      const receipt = job.isTask
        ? await this.retained.put(FOLDER + id, verdict, { size: VERDICT_BYTES, keepMs, sync: true })
        : undefined
      pending.settle(verdict, receipt)
    } finally {
      pending.stage = 'open'
    }
  }

  private async open(pending: Pending): Promise<void> {
    const { id, job } = pending
    if (job.isTask) {
      const earlier = await this.retained.get(FOLDER + id, verdictSchema)
      if (job.stage !== 'admitting') return
      if (earlier) return pending.settle(earlier.value, earlier.receipt)
      await this.inbox().add(job)
    }
    job.acknowledge()
    pending.stage = 'open'
    job.span.note(this.node.clock.now(), { type: 'held', text: id })
    if (!job.isRestored) this.audit.add('approval', 'approval.asked', { ...aboutJob(job), detail: id })
  }

  private refusalIfFull({ caller, isRestored }: Job, id: string): Failure | undefined {
    const { approvals, approvalsPerCaller } = limits.policy
    const source = sourceOf(caller)
    const own = [...this.pending.values()].filter(({ job }) => sourceOf(job.caller) === source).length
    const hasRoom = isRestored || (own < approvalsPerCaller && this.pending.size < approvals)
    if (hasRoom && !this.pending.has(id)) return undefined
    const message =
      `"${this.node.self.principal.agent}" is at its limit of work that waits for approval: ` +
      `${approvalsPerCaller} from one agent, and ${approvals} in all. \`reach approvals\` lists it.`
    return refusal('BUSY', message, { retryAfterMs: SECOND })
  }
}

function refusedBy({ request }: Job, { by, reason }: Verdict): Failure {
  const message = `The operator "${by}" did not approve this call of ${quote(request.capability)}`
  return refusal('DENIED', `${message}${reason ? `: ${reason}` : '.'}`, { final: true })
}
