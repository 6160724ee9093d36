/** The calling state machine, for a task: its holder is synced before it is sent, and it outlasts that holder's absence. */
import { backoffMs } from '../../protocol/chance.ts'
import { CANCELS, ONLY_IF_HELD, type Request } from '../../protocol/envelopes.ts'
import type { Answer, Failure } from '../../protocol/failure.ts'
import { defaults, SECOND } from '../../protocol/limits.ts'
import type { Route } from '../../routing/route.ts'
import { Call, REBUFF } from '../calling/call.ts'
import type { Caller } from '../calling/caller.ts'
import type { Want } from '../calling/dispatcher.ts'
import type { Leg, Link } from '../calling/link.ts'
import type { Order } from '../calling/order.ts'
import { placeKey } from '../calling/place-key.ts'
import { UpdateReader } from '../calling/update-reader.ts'
import { isTaskKey, taskKey } from '../keys.ts'
import type { StoredTask } from './stored-task.ts'
import type { TaskUpdates } from './task-updates.ts'
import { ticketIn } from './lanes.ts'

/** A sender that was down past the deadline still asks the holder what happened, for this long. */
const INQUIRY_MS = 15 * SECOND
const NO_BODY = new Uint8Array()
const ignore = () => {}

export interface TaskCallHost {
  caller: Caller
  isEager(id: string): boolean
  updatesOf(task: StoredTask): TaskUpdates
  onProgress(task: StoredTask): void
  onEnded(task: StoredTask, answer: Answer, attempts: number, at: Leg | undefined): void
}

export class TaskCall extends Call {
  private readonly tasks: TaskCallHost
  private readonly task: StoredTask
  private readonly inquiry: number
  /** An earlier sending may have reached the holder, so only the holder's own word frees the task. */
  private mayBeHeld: boolean
  /** The task is idempotent and its holder out of reach, so any provider will do. */
  private isLoose = false
  private answered: Leg | undefined

  constructor(tasks: TaskCallHost, task: StoredTask) {
    const { holder, ran, attempts, replays = 0, state, work } = task.record
    const isLate = holder !== undefined && work!.deadline <= tasks.caller.retained.ageMs()
    super(tasks.caller, orderFor(task, tasks.caller.retained.ageMs(), isLate), ignore, ignore)
    this.tasks = tasks
    this.task = task
    this.inquiry = state === 'canceled' ? ONLY_IF_HELD | CANCELS : isLate ? ONLY_IF_HELD : 0
    this.key = work!.key ?? taskKey(task.id, replays)
    this.lineage = work!.lineage
    this.attempts = attempts
    this.mayBeHeld = holder !== undefined
    // An idempotent run that failed while this node was away leaves no trace.
    this.ran = holder?.idempotent ? 'unknown' : (ran ?? 'not-run')
    this.idempotentOnly = this.ran !== 'not-run' && attempts > 0
    if (holder && work!.affinity !== undefined) this.host.affinities.remember(work!.affinity, (this.placed = holder.id))
    if (task.updates?.reading) this.reader = this.createReader()
  }

  override get traceId(): string {
    return this.task.record.traceId ?? this.task.id
  }

  /** Whether another node could take it now, though none has said that it has. */
  get isPlaceable(): boolean {
    const { dispatcher, links, node } = this.host
    if (
      this.isSettled ||
      (this.task.progress && !this.inquiry) ||
      (this.order.settings.delayMs ?? 0) > node.clock.now() - this.startedAt
    )
      return false
    return dispatcher.routesFor(this.want()).some(({ peer }) => peer !== node.self.principal.id && links.mayReach(peer))
  }

  /** Call when the task has become eager. */
  hurry(): void {
    if (!this.place) return
    this.stopSeeking()
    this.seek()
  }

  reply(run: number, index: number, answer: Answer): void {
    this.reader?.reply(run, index, answer)
  }

  override send(route: Route, link: Link): void {
    const { attempts, holder } = this.task.record
    this.isLoose = false
    if (holder?.id === route.peer && this.mayBeHeld) {
      // Asking the holder again is no new attempt.
      this.attempts = attempts - 1
      return super.send(route, link)
    }
    const { search } = this
    const chosen = {
      id: route.peer,
      agent: route.agent,
      incarnation: link.incarnation!,
      idempotent: route.offer.idempotent
    }
    if (this.mayBeHeld) this.markRan('unknown')
    this.mayBeHeld = false
    // Its slot is kept while the choice is synced.
    route.inFlight++
    const synced = this.task.change({
      holder: chosen,
      attempts: this.attempts + 1,
      ran: this.ran === 'not-run' ? undefined : this.ran
    })
    const goOn = (isSynced: boolean) => {
      route.inFlight--
      if (search === this.search && isSynced && link.hasRoom && route.offer.idempotent === chosen.idempotent)
        return super.send(route, link)
      this.host.dispatcher.wakeSoon()
      if (search !== this.search) return
      this.letGo(this.attempts)
      this.seekAfter(isSynced ? 0 : SECOND)
    }
    synced.then(
      () => goOn(true),
      () => goOn(false)
    )
  }

  override consider(routes: readonly Route[]): void {
    const { search } = this
    if (this.order.settings.affinity !== undefined) return super.consider(routes)
    void placeKey(this.host.links, routes, this.key!).then((place) => {
      if (search !== this.search) return
      this.placed = place?.peer
      if (place?.isHeld) this.markRan('unknown', false)
      this.seekAfter(place ? 0 : backoffMs(this.host.node.random, REBUFF, ++this.rebuffs))
    })
  }

  override onOutOfReach(): void {
    if (!this.mayBeHeld && this.order.settings.affinity !== undefined) return super.onOutOfReach()
    if (this.letMove()) this.seekAfter(0)
  }

  override onAccepted(leg: Leg, queued: boolean): void {
    super.onAccepted(leg, queued)
    if (leg.isAbandoned) return
    this.task.progress = queued ? 'accepted' : 'running'
    this.tasks.onProgress(this.task)
  }

  override onAnswer(leg: Leg, answer: Answer): void {
    if (!leg.isAbandoned) this.answered = leg
    super.onAnswer(leg, answer)
  }

  protected override request(timeLeftMs: number): Request {
    const request = super.request(timeLeftMs)
    request.traceId = this.task.record.traceId
    request.path = this.task.record.work?.path
    if (this.mayBeHeld) request.sentTo = this.task.record.holder?.incarnation
    if (this.inquiry) Object.assign(request, { body: NO_BODY, timeLeftMs: 0, flags: request.flags | this.inquiry })
    return request
  }

  protected override createReader(): UpdateReader {
    const updates = this.tasks.updatesOf(this.task)
    const { reading } = updates
    const reader = new UpdateReader(
      this,
      updates,
      reading && { run: reading.run, count: reading.count, attempt: reading.attempt }
    )
    for (const { index, reply } of reading?.questions ?? []) if (reply) reader.reply(reading!.run, index, reply)
    return reader
  }

  protected override get isRepeat(): boolean {
    return this.mayBeHeld
  }

  protected override get isMovableWhileQueued(): boolean {
    return isTaskKey(this.key) && this.placed === undefined && !this.inquiry
  }

  protected override letMove(): boolean {
    const { affinity, attempts } = this.order.settings
    const isOut = this.mayBeHeld || this.legs.length > 0
    if (isOut && (!this.task.record.holder?.idempotent || this.inquiry || this.attempts >= attempts)) return false
    if (affinity !== undefined) return false
    this.mayBeHeld = this.isLoose = isOut
    this.idempotentOnly ||= isOut
    this.placed = undefined
    return true
  }

  protected override onFailure(route: Route, failed: Failure): void {
    const { code, final, keyFree, outcome, thrown } = failed
    const isHolder = this.task.record.holder?.id === route.peer
    const isStoreTrouble = !thrown && (code === 'STORE_FAILED' || code === 'STORE_FULL')
    const isInDoubt =
      !thrown &&
      !keyFree &&
      (outcome === 'not-run' ? this.mayBeHeld && isPassing(code) : code === 'UNREACHABLE' && !final)
    if (!isHolder && (isInDoubt || isStoreTrouble || outcome === 'not-run')) return
    if (isHolder) this.task.progress = undefined
    if (isInDoubt || isStoreTrouble) {
      // A holder that is away, or whose disk is in trouble, has given no verdict. The task waits, and asks again.
      if (outcome === 'not-run' && (keyFree || !this.mayBeHeld) && code !== 'STORE_FAILED') {
        this.letGo(--this.attempts)
        route.pausedUntil = this.host.node.clock.now() + SECOND
      } else this.mayBeHeld = true
      return this.seekAfter(backoffMs(this.host.node.random, REBUFF, ++this.rebuffs))
    }
    const isFree = isHolder && (keyFree || (outcome === 'not-run' && !this.mayBeHeld))
    if (isHolder) this.mayBeHeld = !isFree
    if (outcome !== 'not-run') this.markRan(outcome)
    if (isFree) this.letGo(this.attempts - Number(outcome === 'not-run'))
    // Past its deadline or canceled, it gets no further attempt.
    super.onFailure(route, this.inquiry ? { ...failed, final: true } : failed)
  }

  /** The budget paces a task's retries, and never ends it. */
  protected override budgetDelayMs(): number {
    return this.host.budget.borrow()
  }

  protected override want(): Want {
    const want = super.want()
    if (this.mayBeHeld && !this.isLoose) return { ...want, holder: this.task.record.holder!.id, needs: 'link' }
    if (want.holder === undefined && !isTaskKey(this.key)) return { ...want, needs: 'routes' }
    return want.needs === 'slot' && this.tasks.isEager(this.task.id) ? { ...want, needs: 'queue' } : want
  }

  protected override settle(answer: Answer, result: unknown, peer: string | undefined): void {
    super.settle(answer, result, peer)
    const attempts = this.mayBeHeld ? Math.max(this.attempts, this.task.record.attempts) : this.attempts
    this.tasks.onEnded(this.task, answer, attempts, peer === undefined ? undefined : this.answered)
  }

  private markRan(outcome: 'failed' | 'unknown', isIdempotent = true): void {
    this.ran = outcome
    this.idempotentOnly ||= isIdempotent
  }

  /** The task is certainly not at its holder. Until that is on disk, a restart would merely ask there first. */
  private letGo(attempts: number): void {
    this.mayBeHeld = false
    this.task.change({ holder: undefined, attempts, ran: this.ran === 'not-run' ? undefined : this.ran }).catch(ignore)
  }
}

/** Refusals that can come before the provider has looked for the task. */
function isPassing(code: string): boolean {
  return code === 'UNREACHABLE' || code === 'BUSY'
}

function orderFor({ id, record }: StoredTask, ageMs: number, isLate: boolean): Order {
  const {
    affinity,
    attempts = defaults.attempts,
    backoff = defaults.backoff,
    body,
    deadline,
    dueAt,
    priority,
    to
  } = record.work!
  const isErrand = record.state === 'canceled'
  const delayMs = isErrand ? 0 : Math.max(0, dueAt - ageMs)
  const timeoutMs = isLate ? INQUIRY_MS : Math.max(0, deadline - ageMs - delayMs)
  return {
    capability: record.capability,
    body,
    settings: {
      affinity: isErrand ? undefined : affinity,
      attempts,
      backoff,
      delayMs,
      priority,
      timeoutMs,
      to,
      waitForProvider: Infinity
    },
    isOneWay: false,
    parent: undefined,
    fingerprint: record.work!.key === undefined ? id : record.fingerprint,
    task: id,
    ticket: record.queued && ticketIn(record.queued)
  }
}
