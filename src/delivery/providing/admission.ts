/** The checks between a request and the queue. Every request takes them all, in this order. */
import { AS_IDEMPOTENT, CANCELS, ONLY_IF_HELD } from '../../protocol/envelopes.ts'
import { messageOf, quote } from '../../protocol/errors.ts'
import { failure, refusal, type Answer, type Failure } from '../../protocol/failure.ts'
import { inMiB, limits } from '../../protocol/limits.ts'
import { isOperatorCapability } from '../../protocol/names.ts'
import { isOperatorOf, mayActFor } from '../../protocol/principal.ts'
import { decodeValue } from '../../protocol/values.ts'
import type { Federation } from '../../federation/federation.ts'
import type { Warden } from '../../policy/warden.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { describeRefusedRequest, mayRequest } from '../../trust/invite-limits.ts'
import { pauseAfter } from '../breathing.ts'
import { storeFailure, type Retained } from '../retained.ts'
import type { Capabilities } from './capabilities.ts'
import type { Nesting } from './handler-context.ts'
import type { Job } from './job.ts'
import { recordKey, type KeyRecords } from './key-records.ts'
import type { Verdict } from './schemas.ts'
import { ancestorsAt, loop } from '../chain.ts'
import type { Inbox } from './inbox.ts'

const COME_BACK_MS = 100
/** Past a shared limit, this much more room is kept for callers that have none of it. */
const RESERVE = 1.25

export interface Door {
  node: NodeContext
  federation: Federation
  warden: Warden
  capabilities: Capabilities
  keys: KeyRecords
  retained: Retained
  nesting: Nesting
  isDraining: boolean
  heldInputBytes: number
  isClosedTo(job: Job): boolean
  some(test: (job: Job) => boolean): boolean
  inbox: Inbox
  /** The job that has each affinity key's turn. */
  turns: Map<string, Job>
}

/** Nothing lets the job go on. An answer ends it, and another job takes over its callers. */
export type Ruling = Job | Answer | undefined
type Step = (job: Job, door: Door) => Ruling | Promise<Ruling>

export const ADMISSION: readonly Step[] = [
  authorize,
  cancelChildren,
  dedup,
  awaitHandler,
  validate,
  breathe,
  awaitTurn,
  limit,
  govern
]

const agentOf = ({ node }: Door) => `"${node.self.principal.agent}"`

const isPartners = ({ caller }: Job, { node }: Door) => caller.team !== node.self.principal.team

function authorize(job: Job, door: Door): Ruling {
  const refused = checkCredential(job, door)
  door.warden.note(job, refused)
  return refused ?? door.warden.permit(job)
}

function checkCredential(job: Job, door: Door): Failure | undefined {
  const { caller, capability, isRestored, request } = job
  // Any other job came through the gate. The sender of this one asks again if it has a sound invite by now.
  const bar = isRestored && caller.id !== door.node.self.principal.id && door.node.roster.barOn(caller)
  if (bar) return refusal('UNREACHABLE', `The work was stopped, since its caller was ${bar}.`)
  if (isPartners(job, door)) return door.federation.authorize(job)
  if (caller.expiresAt <= door.node.clock.date()) {
    return refusal('DENIED', `The invite of "${caller.agent}" has expired. Renew it with \`reach invite\`.`)
  }
  if (caller.limits && caller.id !== door.node.self.principal.id && !mayRequest(caller, request.capability)) {
    return refusal('DENIED', describeRefusedRequest(caller, request.capability))
  }
  if (!isOperatorCapability(request.capability)) return undefined
  const { principal } = door.node.self
  if (capability?.audience === 'members' && caller.team === principal.team) return undefined
  if ((capability?.audience === 'agent' ? mayActFor : isOperatorOf)(caller, principal)) return undefined
  return refusal(
    'DENIED',
    `${quote(request.capability)} needs the operator role. Do this where the team's key is, ` +
      'or join with an invite from `reach invite <agent> --role operator`.'
  )
}

/** An earlier run's children have no signal to hear. This is not awaited, as a cancellation has no time left to wait in. */
function cancelChildren({ caller, request: { fingerprint, flags, key } }: Job, { keys, nesting }: Door): Ruling {
  if (!(flags & CANCELS) || key === undefined) return undefined
  keys
    .isShared(caller, key, fingerprint)
    .then((isShared) => (isShared ? undefined : nesting.cancelChildren(recordKey(caller, key))))
    .catch(() => {})
  return undefined
}

function dedup(job: Job, door: Door): Ruling | Promise<Ruling> {
  if (job.request.key === undefined) return undefined
  if (door.keys.claimIfNew(job)) return undefined
  // Without the record, nobody can say that the key has not run.
  return door.keys
    .claim(job, job.request.key)
    .catch((error) => ({ ...storeFailure(error, agentOf(door)), outcome: 'unknown' }))
}

/** A task from the inbox is here before the program has called `provide`. */
function awaitHandler(job: Job, door: Door): Ruling | Promise<Ruling> {
  const { flags } = job.request
  if (flags & ONLY_IF_HELD) return notStarted(flags & CANCELS ? 'CANCELED' : 'DEADLINE')
  if (!job.isRestored) return undefined
  if (job.deadline <= door.node.clock.now()) return notStarted('DEADLINE')
  job.capability = door.capabilities.get(job.request.capability)
  job.definition = job.capability?.definition
  return job.capability ? undefined : door.inbox.park(job).then(() => awaitHandler(job, door))
}

export function notStarted(code: 'DEADLINE' | 'CANCELED'): Failure {
  return refusal(code, code === 'DEADLINE' ? "The call's deadline has passed." : 'The caller canceled the call.')
}

/** The caller sends one at a time, but may have given up on work that is still running here. */
function awaitTurn(job: Job, door: Door): Ruling | Promise<Ruling> {
  if (job.request.affinity === undefined || job.stage !== 'admitting') return undefined
  const { turn } = job
  const earlier = door.turns.get(turn)
  if (earlier) return new Promise<void>((resolve) => earlier.whenEnded(resolve)).then(() => awaitTurn(job, door))
  door.turns.set(turn, job)
  job.whenEnded(() => door.turns.delete(turn))
  return undefined
}

function validate(job: Job, door: Door): Ruling | Promise<Ruling> {
  const { definition, request } = job
  if (!definition) return notOffered(job, door)
  try {
    job.input = decodeValue(request.body)
  } catch (error) {
    return refusal('INVALID_INPUT', `${agentOf(door)} cannot decode the input: ${messageOf(error)}.`)
  }
  if (!definition.input) return undefined
  const rule = (verdict: Verdict): Ruling => {
    if (verdict.faults !== undefined)
      return refusal('INVALID_INPUT', `"${request.capability}" refuses ${verdict.faults}.`)
    job.input = verdict.value
    return undefined
  }
  const crash = (error: unknown) => rule({ faults: `input, since its schema threw: ${messageOf(error)}` })
  try {
    const verdict = definition.input.check(job.input)
    return verdict instanceof Promise ? verdict.then(rule, crash) : rule(verdict)
  } catch (error) {
    return crash(error)
  }
}

function breathe({ request }: Job, { node }: Door): Promise<undefined> | undefined {
  return pauseAfter(request.body, node.clock)
}

function limit(job: Job, door: Door): Ruling {
  const { capability, definition, request } = job
  const isOutOfDate = (request.flags & AS_IDEMPOTENT) !== 0 && !definition?.offer.idempotent
  if (!capability || door.isClosedTo(job) || isOutOfDate || door.capabilities.get(request.capability) !== capability) {
    return notOffered(job, door)
  }
  if (capability.unavailable && !job.isRestored && isShutOut(job, door)) return notOffered(job, door)
  const { path } = request
  if (
    path &&
    capability.idleSlots === 0 &&
    ancestorsAt(path, request.capability).includes(door.node.self.principal.id)
  ) {
    const advice = 'Raise its `concurrency`, or break the cycle.'
    return loop(path, request.capability, `would wait for a slot that its own ancestor holds. ${advice}`)
  }
  // It was within the limits when it was taken, and has no caller here to go back to.
  if (job.isRestored) return undefined
  const overQuota = isPartners(job, door) && door.federation.limit(job)
  if (overQuota) return overQuota
  const { queue, limiter } = capability
  if (
    queue.size >= limits.queuedJobs &&
    (queue.size >= RESERVE * limits.queuedJobs || queue.countOf(job.caller.id) > 0)
  )
    return busy(door, `${limits.queuedJobs} queued calls for one capability`)
  if (door.heldInputBytes > limits.heldInputBytes && !mayUseReservedBytes(job, door))
    return busy(door, `${inMiB(limits.heldInputBytes)} of inputs held`)
  if ((job.waiters[0]?.session.unconfirmedBytes ?? 0) > limits.unconfirmedBytes) {
    return busy(door, `${inMiB(limits.unconfirmedBytes)} of results that this caller has yet to read`)
  }
  const retryAfterMs = limiter?.comeBackInMs(job.caller.id, queue)
  if (retryAfterMs !== undefined) {
    const { calls, perMs } = limiter!.rate
    const rate = `${calls} ${calls === 1 ? 'call' : 'calls'} of ${quote(request.capability)} in ${perMs} ms`
    return busy(door, rate, retryAfterMs)
  }
  return job.keyRecord === undefined ? undefined : door.retained.refusalIfFull()
}

/** Last, so that no operator is asked about work that would be refused anyway. */
function govern(job: Job, door: Door): Ruling | Promise<Ruling> {
  const ruling = door.warden.govern(job)
  if (!(ruling instanceof Promise)) return ruling
  const isGone = () => door.isClosedTo(job) || door.capabilities.get(job.request.capability) !== job.capability
  return ruling.then((refused) => refused ?? (isGone() ? notOffered(job, door) : undefined))
}

function mayUseReservedBytes(job: Job, door: Door): boolean {
  const isCallersOther = (other: Job) => other !== job && other.caller.id === job.caller.id
  return door.heldInputBytes <= RESERVE * limits.heldInputBytes && !door.some(isCallersOther)
}

/** Of a capability that is unavailable. In a drain the node still serves its own handlers, or they could not finish. */
export function isShutOut({ capability, caller, request }: Job, { node }: Door): boolean {
  return !capability!.isAble || request.path === undefined || caller.id !== node.self.principal.id
}

export function notOffered({ request }: Job, door: Door): Failure {
  const { state, reason } = door.capabilities.get(request.capability)?.unavailable ?? {}
  const words = door.isDraining
    ? 'is shutting down, and takes no more calls of'
    : { draining: 'is draining, and takes no calls of', 'not-ready': 'is not ready for', absent: 'does not provide' }[
        state ?? 'absent'
      ]
  return refusal('NO_PROVIDER', `${agentOf(door)} ${words} ${quote(request.capability)}${reason ? `: ${reason}` : ''}.`)
}

export function busy(door: Door, limitReached: string, retryAfterMs = COME_BACK_MS): Failure {
  const message = `${agentOf(door)} is at its limit of ${limitReached}. Add providers, or call more slowly.`
  return failure('BUSY', 'not-run', message, { retryAfterMs })
}
