/** Whether one capability, or a whole instance, takes work. The agent, its health function and a drain each have a say. */
import { z } from 'zod'
import { optionalFunction } from '../../protocol/check-options.ts'
import type { HealthCheck } from '../../api.ts'
import { Chores } from '../../protocol/chores.ts'
import { libraryError, messageOf } from '../../protocol/errors.ts'
import { defaults, limits } from '../../protocol/limits.ts'
import type { Clock } from '../../protocol/ports.ts'
import type { Unavailable } from '../../protocol/records.ts'

export const readinessOptions = {
  ready: z.boolean('expected true or false. A function goes in `health`').optional(),
  health: optionalFunction<HealthCheck>(),
  healthEveryMs: z.number().min(10).max(limits.timeoutMs).default(defaults.healthEveryMs)
}

export type ReadinessSettings = z.output<z.ZodObject<typeof readinessOptions>>

const DRAINING: Unavailable = { state: 'draining' }
const UNCHECKED = notReady('its health check has yet to pass')

function notReady(reason: string | undefined): Unavailable {
  return reason ? { state: 'not-ready', reason: reason.slice(0, limits.reasonLength) } : { state: 'not-ready' }
}

export class Readiness {
  /** Nothing, while it takes work. */
  unavailable: Unavailable | undefined
  onChange: () => void = () => {}
  private readonly clock: Clock
  private byAgent: Unavailable | undefined
  private byHealth: Unavailable | undefined
  private isDraining = false
  private wasAble = true
  private checks: { health: HealthCheck; everyMs: number; chores: Chores } | undefined

  constructor(clock: Clock) {
    this.clock = clock
  }

  /** False while the work cannot be done. A drain does not count: work that has nowhere else to go still runs. */
  get isAble(): boolean {
    return !this.byAgent && !this.byHealth
  }

  configure({ ready, health, healthEveryMs: everyMs }: ReadinessSettings): void {
    if (ready !== undefined) this.byAgent = ready ? undefined : notReady(undefined)
    if (health !== this.checks?.health || (this.checks && everyMs !== this.checks.everyMs)) {
      // A function that replaces another inherits its verdict, so that an update leaves no gap.
      if (!health) this.byHealth = undefined
      else if (!this.checks) this.byHealth = UNCHECKED
      this.stop()
      this.checks = health && { health, everyMs, chores: new Chores(this.clock) }
      // Not at once: the function may use what `provide` is about to return.
      this.checks?.chores.after(0, () => this.check(this.checks!))
    }
    this.review()
  }

  setReady(ready: unknown, reason: unknown): void {
    if (typeof ready !== 'boolean' || !(reason === undefined || typeof reason === 'string'))
      throw libraryError(
        'INVALID_OPTION',
        "`setReady` takes true or false, as in setReady(false, 'loading the model')."
      )
    this.byAgent = ready ? undefined : notReady(reason)
    this.review()
  }

  setDraining(isDraining: boolean): void {
    this.isDraining = isDraining
    this.review()
  }

  stop(): void {
    this.checks?.chores.stop()
  }

  private check(checks: NonNullable<Readiness['checks']>): void {
    const { health, everyMs, chores } = checks
    const overdue = new AbortController()
    let isOver = false
    const conclude = (fault: string | undefined) => {
      if (isOver || chores.stopped) return
      isOver = true
      timer.cancel()
      chores.after(everyMs, () => this.check(checks))
      // The first fault stands: one that differs at each check must not cost the team a manifest each time.
      if (fault === undefined) this.byHealth = undefined
      else if (!this.byHealth || this.byHealth === UNCHECKED) this.byHealth = notReady(fault)
      this.review()
    }
    const limitMs = Math.max(everyMs, defaults.healthTimeoutMs)
    const timer = chores.after(limitMs, () => {
      conclude(`its health check took over ${limitMs} ms`)
      overdue.abort()
    })
    new Promise((resolve) => resolve(health({ signal: overdue.signal }))).then(
      (verdict) => conclude(verdict === false ? 'its health check failed' : undefined),
      (error) => conclude(`its health check failed: ${messageOf(error)}`)
    )
  }

  private review(): void {
    const { unavailable: before, wasAble } = this
    const now = this.isDraining ? DRAINING : (this.byAgent ?? this.byHealth)
    this.wasAble = this.isAble
    this.unavailable = now
    if (now?.state !== before?.state || now?.reason !== before?.reason || wasAble !== this.isAble) this.onChange()
  }
}
