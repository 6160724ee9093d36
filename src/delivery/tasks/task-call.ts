/** The calling state machine, for a task: its holder is synced before it is sent, and it outlasts that holder's absence. */
import { backoffMs } from '../../protocol/chance.ts'
import { CANCELS, ONLY_IF_HELD, type Request } from '../../protocol/envelopes.ts'
import type { Answer, Failure } from '../../protocol/failure.ts'
import { defaults, SECOND } from '../../protocol/limits.ts'
import { Route } from '../../routing/route.ts'
import { Call, REBUFF } from '../calling/call.ts'
import type { Caller } from '../calling/caller.ts'
import type { Want } from '../calling/dispatcher.ts'
import type { Leg } from '../calling/leg.ts'
import { providerBarred, type Link } from '../calling/link.ts'
import { placeKey } from '../calling/place-key.ts'
import { UpdateReader } from '../calling/update-reader.ts'
import { isTaskKey, taskKey } from '../keys.ts'
import { CANCELED, holderAway, NO_BODY, type Ending } from './ending.ts'
import { holderAt } from './holders.ts'
import type { StoredTask } from './stored-task.ts'
import { orderFor } from './task-order.ts'
import type { TaskUpdates } from './task-updates.ts'
import type { Watchers } from './watchers.ts'

/** How long past its deadline a queued task waits for its provider to say that it never started. */
const LAST_WORD_MS = 2 * SECOND
/** How long a closing node waits for a handler that has been told to stop. One that hangs would delay every closing. */
const STOPPING_MS = 100
const ignore = () => {}

export interface TaskCallHost {
  caller: Caller
  watchers: Watchers
  isEager(id: string): boolean
  updatesOf(task: StoredTask): TaskUpdates
  onPlaced(task: StoredTask): void
  onEnded(task: StoredTask, ending: Ending): void
}

export class TaskCall extends Call {
  private readonly tasks: TaskCallHost
  private readonly task: StoredTask
  private readonly inquiry: number
  /** An earlier sending may have reached the holder, so only the holder's own word frees the task. */
  private mayBeHeld: boolean
  /** The task is idempotent and its holder out of reach, so any provider will do. */
  private isLoose = false
  private isCanceled = false
  private isOverdue = false
  private answered: Leg | undefined
  /** When the holder said that it has heard the inquiry, and that the handler still runs. */
  private heardAt = Infinity

  constructor(tasks: TaskCallHost, task: StoredTask) {
    const { holder, ran, attempts, replays = 0, state, work } = task.record
    const ageMs = tasks.caller.retained.ageMs()
    const isLate = holder !== undefined && work!.deadline <= ageMs
    super(tasks.caller, orderFor(task, ageMs, isLate), ignore, ignore)
    this.tasks = tasks
    this.task = task
    this.inquiry = state === 'canceled' ? ONLY_IF_HELD | CANCELS : isLate ? ONLY_IF_HELD : 0
    this.key = work!.key ?? taskKey(task.id, replays)
    this.lineage = work!.lineage
    this.attempts = attempts
    this.mayBeHeld = holder !== undefined
    // An idempotent run that failed while this node was away leaves no trace, and nor does any run long ago.
    const mayBeTraceless = holder?.idempotent || (isLate && ageMs - work!.deadline >= defaults.uncollectedMs)
    this.ran = mayBeTraceless ? 'unknown' : (ran ?? 'not-run')
    this.idempotentOnly = this.ran !== 'not-run' && attempts > 0
    if (holder && work!.affinity !== undefined) this.host.affinities.remember(work!.affinity, (this.placed = holder.id))
    this.openSpan(ageMs)
    if (task.updates?.reading) this.reader = this.createReader()
  }

  /** Whether another node could take it now, though none has said that it has. */
  get isPlaceable(): boolean {
    const { dispatcher, links, node } = this.host
    if (
      this.isSettled ||
      (this.task.progress && !this.inquiry) ||
      node.clock.now() - this.heardAt >= STOPPING_MS ||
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

  cancel(): void {
    this.isCanceled = true
    this.fail(CANCELED)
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
      // It goes on as it began, though a holder that has restarted may offer it otherwise, or not yet at all.
      const { agent, id, idempotent } = holder
      const isSame = route.agent === agent && route.offer.idempotent === idempotent
      return super.send(isSame ? route : new Route(id, agent, { ...route.offer, idempotent }, route.weight), link)
    }
    const { search } = this
    const chosen = holderAt(route, link)
    if (this.mayBeHeld) this.markRan('unknown')
    this.mayBeHeld = false
    // Its slot is kept while the choice is synced.
    route.inFlight++
    const synced = this.task.change({
      holder: chosen,
      attempts: this.attempts + 1,
      ran: this.ran === 'not-run' ? undefined : this.ran
    })
    this.tasks.onPlaced(this.task)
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
    if (isTaskKey(this.key)) return super.consider(routes)
    const ranked = this.host.affinities.rank(this.order.settings.affinity, routes)
    void placeKey(this.host, this.want(), routes, this.key!, ranked).then((place) => {
      if (search !== this.search) return
      this.placed = place?.peer
      if (place?.isHeld) this.markRan('unknown', false)
      this.seekAfter(place ? 0 : backoffMs(this.host.node.random, REBUFF, ++this.rebuffs))
    })
  }

  override onOutOfReach(): void {
    const { holder } = this.task.record
    const bar = holder && this.mayBeHeld ? this.host.links.finalBarOn(holder) : undefined
    if (bar) return this.letMove() ? this.seekAfter(0) : this.fail(providerBarred(holder!.agent, bar))
    if (!this.mayBeHeld && this.order.settings.affinity !== undefined) return super.onOutOfReach()
    // With nowhere else to go it stays, since its holder can answer even if it comes back without the capability.
    if ((!this.mayBeHeld || this.hasAlternative) && this.letMove()) this.seekAfter(0)
  }

  override onAccepted(leg: Leg, queued: boolean): void {
    super.onAccepted(leg, queued)
    if (leg.isAbandoned) return
    this.task.progress = queued ? 'accepted' : 'running'
    if (this.inquiry && !queued) this.heardAt = this.host.node.clock.now()
    this.tasks.watchers.wake(this.task.id, undefined)
  }

  override onAnswer(leg: Leg, answer: Answer): void {
    if (!leg.isAbandoned) this.answered = leg
    super.onAnswer(leg, answer)
  }

  protected override request(timeLeftMs: number): Request {
    const request = super.request(timeLeftMs)
    request.path = this.task.record.work?.path
    request.attempts = this.task.record.work?.attempts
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
    if (!isHolder && (isInDoubt || isStoreTrouble || outcome === 'not-run')) return this.onStrayFailure(route, failed)
    if (isHolder) this.task.progress = undefined
    if (isInDoubt || isStoreTrouble) return this.onNoVerdict(route, failed, isStoreTrouble)
    const isFree = isHolder && (keyFree || (outcome === 'not-run' && !this.mayBeHeld))
    if (isHolder) this.mayBeHeld = !isFree
    if (outcome !== 'not-run') this.markRan(outcome)
    if (isFree) this.letGo(this.attempts - Number(outcome === 'not-run'))
    if (this.isOverdue && outcome === 'not-run') return this.expire()
    // Past its deadline or canceled, it gets no further attempt.
    super.onFailure(route, this.inquiry ? { ...failed, final: true } : failed)
  }

  /** From when it was due, which may have been in an earlier run of this node. */
  protected override get allowedMs(): number {
    const { deadline, dueAt } = this.task.record.work!
    return deadline - dueAt
  }

  protected override expire(): void {
    const { capability, holder } = this.task.record
    const isInTouch = this.legs.some(({ link }) => link.state === 'up')
    if (holder && !isInTouch && (this.mayBeHeld || this.legs.length > 0))
      return this.fail(holderAway(capability, holder, this.allowedMs))
    if (!isInTouch || this.task.progress !== 'accepted' || this.isOverdue) return super.expire()
    this.isOverdue = true
    this.timer?.cancel()
    this.timer = this.host.node.clock.after(LAST_WORD_MS, () => this.expire())
  }

  /** The budget paces a task's retries, and never ends it. */
  protected override budgetDelayMs(): number {
    return this.host.budget.borrow()
  }

  protected override want(): Want {
    const want = super.want()
    if (this.mayBeHeld && !this.isLoose) return { ...want, holder: this.task.record.holder!.id, needs: 'link' }
    if (want.holder === undefined && !isTaskKey(this.key)) return { ...want, needs: 'routes' }
    // The slot that a loose task would wait for may be held by its own run, at a holder that has come back.
    return want.needs === 'slot' && (this.isLoose || this.tasks.isEager(this.task.id))
      ? { ...want, needs: 'queue' }
      : want
  }

  protected override settle(answer: Answer, result: unknown, peer: string | undefined): void {
    super.settle(answer, result, peer)
    if (this.task.call !== this) return
    const attempts = this.mayBeHeld ? Math.max(this.attempts, this.task.record.attempts) : this.attempts
    const at = peer === undefined ? undefined : this.answered
    this.tasks.onEnded(this.task, { answer, attempts, at, isCanceled: this.isCanceled })
  }

  /** Its node's closing does not end a task, and one that was canceled has been counted. */
  protected override endSpan(answer: Answer): void {
    const isSuspended = !(answer instanceof Uint8Array) && answer.code === 'CLOSED' && !answer.thrown
    if (isSuspended || this.inquiry & CANCELS) this.host.node.tracer.suspend(this.span)
    else super.endSpan(answer)
  }

  /** The span covers the wait on disk too, unless an earlier one has. */
  private openSpan(ageMs: number): void {
    const { attempts, holder, replays, work } = this.task.record
    const { span, startedAt } = this
    this.task.describeIn(span)
    if (this.inquiry & CANCELS) span.isOfTask = false
    else if (holder || attempts > 0) span.note(startedAt, { type: 'resumed' })
    else {
      span.startedAt -= Math.max(0, ageMs - work!.dueAt)
      if (replays) span.note(span.startedAt, { type: 'replayed' })
    }
  }

  /** The holder is away, or its disk is in trouble. The task moves on if it may, and otherwise asks again. */
  private onNoVerdict(route: Route, { code, keyFree, outcome }: Failure, isStoreTrouble: boolean): void {
    const { clock, random } = this.host.node
    if (isStoreTrouble) route.pausedUntil = clock.now() + SECOND
    if (outcome === 'not-run' && (keyFree || (!this.mayBeHeld && code === 'STORE_FULL'))) this.letGo(--this.attempts)
    else this.mayBeHeld = true
    // Its holder may yet give it back as "not-run", which would speak only for the start after this one.
    if (outcome === 'unknown' && this.task.record.holder?.idempotent) this.markRan(outcome)
    if (isStoreTrouble) this.letMove()
    this.seekAfter(backoffMs(random, REBUFF, ++this.rebuffs))
  }

  /** An earlier holder of idempotent work has nothing to say. The task may have been waiting for its word alone. */
  private onStrayFailure(route: Route, failed: Failure): void {
    if (this.legs.length > 0 || this.isSeeking) return
    const isSpent = !this.mayBeHeld && this.attempts >= this.order.settings.attempts
    if (isSpent) this.fail(this.lastFailure ?? failed, route.peer)
    else this.seekAfter(0)
  }

  private get hasAlternative(): boolean {
    const { holder } = this.task.record
    if (!holder?.idempotent) return false
    const routes = this.host.dispatcher.routesFor({ ...this.want(), holder: undefined, idempotentOnly: true })
    return routes.some(({ peer }) => peer !== holder.id && this.host.links.mayReach(peer))
  }

  private markRan(outcome: 'failed' | 'unknown', isIdempotent = true): void {
    this.ran = outcome
    this.idempotentOnly ||= isIdempotent
  }

  /** The task is certainly not at its holder. Until that is on disk, a restart would merely ask there first. */
  private letGo(attempts: number): void {
    this.mayBeHeld = false
    const ran = this.ran === 'not-run' ? undefined : this.ran
    this.task.change({ holder: undefined, wasHeld: true, attempts, ran }).catch(ignore)
  }
}

/** Refusals that can come before the provider has looked for the task. */
function isPassing(code: string): boolean {
  return code === 'UNREACHABLE' || code === 'BUSY'
}
