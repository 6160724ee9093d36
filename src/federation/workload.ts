/** One partner's work at this node: whether it is granted, how much there may be, and ending it when a grant does. */
import type { Job } from '../delivery/providing/job.ts'
import type { Jobs } from '../delivery/providing/jobs.ts'
import type { Session } from '../delivery/providing/session.ts'
import type { NodeContext } from '../protocol/context.ts'
import type { PartnerRefusal } from '../protocol/events.ts'
import { failure, refusal, type Failure } from '../protocol/failure.ts'
import { limits } from '../protocol/limits.ts'
import { eventRoleOf, partnerIn, SCHEMA_CAPABILITY } from '../protocol/names.ts'
import type { Principal } from '../protocol/principal.ts'
import { decodeValue } from '../protocol/values.ts'
import { mayRequest } from '../trust/invite-limits.ts'
import type { OwnManifest } from './own-manifest.ts'
import type { Partner, Partners } from './partners.ts'
import { OVER_QUOTA } from './quotas.ts'
import { showsSchema } from './share.ts'
import { NOT_GRANTED } from './withhold.ts'

export const DENIED = refusal('DENIED', NOT_GRANTED, { final: true })
const CUT_OFF = failure('DENIED', 'unknown', NOT_GRANTED, { final: true })
/** An encoded hash is shorter. */
const MOST_HASH_BYTES = 64

export interface WorkloadHost {
  node: NodeContext
  partners: Partners
  partner: Partner
  own: OwnManifest
  jobs: Jobs
  refuse(caller: Principal, reason: PartnerRefusal, about: { capability: string }): void
}

function hashIn(body: Uint8Array): unknown {
  try {
    return body.length <= MOST_HASH_BYTES && decodeValue(body)
  } catch {
    return undefined
  }
}

export class Workload {
  private readonly host: WorkloadHost
  private readonly open = new Set<Job>()
  private readonly sessions = new Set<Session>()
  private inputBytes = 0

  constructor(host: WorkloadHost) {
    this.host = host
  }

  /** It never looks at what this node provides, so the answer is the same for what is ungranted and what is absent. */
  authorize(job: Job): Failure | undefined {
    const fault = this.faultOf(job)
    if (fault) return this.refuse(job, fault, DENIED)
    if (this.open.has(job)) return undefined
    const { length } = job.request.body
    this.open.add(job)
    this.inputBytes += length
    job.whenEnded(() => {
      this.open.delete(job)
      this.inputBytes -= length
    })
    this.host.node.events.emitWork?.({ type: 'partner.call', partner: this.host.partner.name, ...job.about() })
    return undefined
  }

  /** Each limit is below the node's own, so that a partner cannot crowd out the team. */
  limit(job: Job): Failure | undefined {
    for (const { session } of job.waiters) this.sessions.add(session)
    const overQuota = this.overQuota(job)
    return overQuota && this.refuse(job, 'limit', overQuota)
  }

  /** Queued work is refused. Running work is signalled, and its caller hears no more of it. */
  review(): void {
    for (const job of [...this.open]) {
      const fault = this.faultOf(job)
      if (!fault || job.stage === 'ended') continue
      this.open.delete(job)
      this.host.refuse(job.caller, fault, { capability: job.request.capability })
      if (!job.isUnstarted) for (const waiter of job.waiters) waiter.session.cutOff(waiter, CUT_OFF)
      this.host.jobs.stopJob(job, DENIED)
    }
  }

  private overQuota(job: Job): Failure | undefined {
    const { heldBytes, jobs, queuedJobs } = limits.partner
    if (this.open.size > jobs) return OVER_QUOTA.jobs
    if (this.inputBytes > heldBytes) return OVER_QUOTA.inputs
    if (this.unconfirmedBytes() > heldBytes) return OVER_QUOTA.results
    if (job.capability!.queue.size >= queuedJobs) return OVER_QUOTA.queue
    return job.keyRecord !== undefined && this.host.jobs.retained.isFullForPartners ? OVER_QUOTA.store : undefined
  }

  private faultOf({ caller, request: { capability, body } }: Job): PartnerRefusal | undefined {
    const { own, partners } = this.host
    const partner = partners.of(caller)
    if (!partner || caller.expiresAt <= this.host.node.clock.date()) return 'former'
    if (capability === SCHEMA_CAPABILITY)
      return showsSchema(own.share(partner), hashIn(body)) ? undefined : 'not-granted'
    const entry = eventRoleOf(capability)
    const isGranted = entry ? partnerIn(entry.event) === partner.name : partner.granted.capabilities.has(capability)
    const isAllowed = isGranted && mayRequest(partners.withLimitsHere(caller, partner), capability)
    return isAllowed ? undefined : 'not-granted'
  }

  private refuse(job: Job, reason: PartnerRefusal, failed: Failure): Failure {
    this.host.refuse(job.caller, reason, { capability: job.request.capability })
    return failed
  }

  private unconfirmedBytes(): number {
    let bytes = 0
    for (const session of this.sessions) {
      if (session.isSettled) this.sessions.delete(session)
      else bytes += session.unconfirmedBytes
    }
    return bytes
  }
}
