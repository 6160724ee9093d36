/** Holds this node's work to its team's policy, and to what each capability says of its callers. */
import type { AuditLog } from '../audit/audit-log.ts'
import { aboutJob, CHANGES } from '../audit/entries.ts'
import type { Definition } from '../delivery/providing/definition.ts'
import type { Job } from '../delivery/providing/job.ts'
import type { NodeContext } from '../protocol/context.ts'
import { libraryError, quote } from '../protocol/errors.ts'
import { failure, refusal, type Answer, type Failure } from '../protocol/failure.ts'
import { isBuiltIn, isOperatorCapability, partnerIn } from '../protocol/names.ts'
import type { Approvals } from './approvals.ts'
import { screenAnswer, screenValue } from './fields.ts'
import { Rates } from './rates.ts'
import { denierAt, isAmong, Rulebook, type NumberedRule, type Subject, type Who } from './rulebook.ts'
import { CURRENT_POLICY, POLICY, type SignedPolicy } from './schema.ts'
import { describeWindows } from './windows.ts'

const DENY_ALL: SignedPolicy = { default: 'deny', rules: [], teams: [] }
const UNREADABLE = 'a rule that this node cannot read'
const NO_LONGER = "The work may have run, but the team's policy no longer lets this caller see how it ended."
const CUT_OFF = failure('DENIED', 'unknown', NO_LONGER, { final: true })

const IN_CODE = 'its `callers` option'

export class Warden {
  /** Hears that the policy has changed. */
  onChange: () => void = () => {}
  /** Missing while the team has no policy. */
  rulebook: Rulebook | undefined
  readonly approvals: Approvals
  private readonly node: NodeContext
  private readonly audit: AuditLog
  private readonly rates = new Rates()

  constructor(node: NodeContext, audit: AuditLog, approvals: Approvals) {
    this.node = node
    this.audit = audit
    this.approvals = approvals
    node.roster.own.watch(POLICY, (name, policy) => name === CURRENT_POLICY && this.adopt(policy))
  }

  /** Whether the capability's own list, if it has one, names the caller. */
  isListed(who: Who, definition: Definition | undefined): boolean {
    if (!definition?.callers) return true
    const partner = partnerIn(who.agent)
    const isCallersTeam = (name?: string) => name === partner || (!partner && name === this.node.self.teamName)
    return isAmong(definition.callers, who, isCallersTeam)
  }

  /** Comes before the look for a duplicate, so that a caller who is denied learns nothing of what is stored. */
  permit(job: Job): Failure | undefined {
    if (!this.isListed(job.caller, job.definition)) return this.deny(job, IN_CODE)
    const rule = this.rulebook?.standingOf(job.caller, job.subject).rule
    return rule?.deny && this.denyBy(job, rule)
  }

  /** For new work that has passed every other check. A duplicate spends no token, and is answered at any hour. */
  govern(job: Job): Failure | undefined | Promise<Failure | undefined> {
    // The policy may have changed during admission, and a task from the inbox had no capability at first.
    const denied = this.permit(job)
    if (denied) return denied
    const standing = this.rulebook?.standingOf(job.caller, job.subject)
    const rule = standing?.rule
    if (standing && !job.isRestored) {
      const isTimed = standing.curfews.length > 0 || standing.rule.during
      const denier = isTimed && denierAt(standing, this.node.clock.date())
      if (denier) return this.denyBy(job, denier)
      const waitMs = rule!.rateLimit && this.rates.take(rule!, job.caller, this.node.clock.now())
      if (waitMs !== undefined) return this.slowDown(job, rule!, waitMs)
    }
    if (!rule?.approval && !job.definition!.approval) return undefined
    return this.approvals.ask(job, rule?.approval ? rule.label : undefined)
  }

  /** For the audit log: the caller's credential has been judged. A partner's refusal comes by the event stream. */
  note(job: Job, refused: Failure | undefined): void {
    const { caller, isRestored, request } = job
    const isPartners = caller.team !== this.node.self.principal.team
    if (refused) {
      if (!isPartners) this.audit.add('refusal', 'call.denied', { ...aboutJob(job), detail: refused.message })
    } else if (isPartners) {
      if (!isRestored && !isBuiltIn(request.capability)) this.audit.add('partner', 'partner.call', aboutJob(job))
    } else if (isOperatorCapability(request.capability) && CHANGES.has(request.capability)) {
      this.audit.addAction(job)
    }
  }

  /** Every answer passes here on its way out, fresh or stored, so the policy of the moment judges it. */
  screenAnswer(who: Who, subject: Subject, answer: Answer): Answer {
    if (!this.rulebook) return answer
    const { rule } = this.rulebook.standingOf(who, subject)
    if (rule.deny) return answer instanceof Uint8Array || answer.thrown ? CUT_OFF : answer
    return (rule.only ?? rule.strip) ? screenAnswer(answer, rule) : answer
  }

  /** Nothing, if the update is withheld. */
  screenUpdate(who: Who, subject: Subject, body: Uint8Array): Uint8Array | undefined {
    if (!this.rulebook) return body
    const { rule } = this.rulebook.standingOf(who, subject)
    if (rule.deny) return undefined
    return (rule.only ?? rule.strip) ? screenValue(body, rule) : body
  }

  private adopt(policy: SignedPolicy | undefined): void {
    const { clock, events, roster } = this.node
    const { team } = roster.own
    const isUnreadable = !policy && roster.own.latest(POLICY.kind, CURRENT_POLICY)!.body !== null
    this.rulebook = isUnreadable ? new Rulebook(DENY_ALL, team, UNREADABLE) : policy && new Rulebook(policy, team)
    this.rates.follow(this.rulebook?.rules ?? [], clock.now())
    const message = "This node cannot read its team's policy, and so refuses all calls. Upgrade it, or apply another."
    if (isUnreadable) events.problem(libraryError('INCOMPATIBLE', message))
    this.onChange()
  }

  private denyBy(job: Job, { label, during, allow }: NumberedRule): Failure {
    const when = during ? `${allow ? ', outside' : ', during'} ${describeWindows(during)}` : ''
    return this.deny(job, `the team's policy, in ${label}${when}`)
  }

  private deny(job: Job, by: string): Failure {
    this.audit.add('refusal', 'call.denied', { ...aboutJob(job), detail: `Denied by ${by}.` })
    // A refusal tells its capability's load, which would show a partner that there is one.
    if (job.stage === 'admitting') job.capability = undefined
    const advice = by === IN_CODE ? '' : ' `reach policy show` prints the rules.'
    const message = `"${job.caller.agent}" may not call ${quote(job.request.capability)}: denied by ${by}.${advice}`
    return refusal('DENIED', message, { final: true })
  }

  private slowDown(job: Job, { label, rateLimit }: NumberedRule, retryAfterMs: number): Failure {
    const detail = `Over the limit of ${rateLimit!.calls} in ${rateLimit!.perMs} ms that the team's policy sets in ${label}.`
    this.audit.add('refusal', 'call.limited', { ...aboutJob(job), detail })
    return refusal('BUSY', `${detail} Call ${quote(job.request.capability)} more slowly.`, { retryAfterMs })
  }
}
