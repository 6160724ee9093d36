/**
 * How long a provider takes. Times are kept as logarithms with their spread, since an agent's vary tenfold with the
 * input: a provider counts as slower only by as much as chance does not explain.
 */

/** Added to every time, so that the noise of a network or a collector does not pass for a difference. */
const SLACK_MS = 5
const SAMPLES_KEPT = 16
/** In standard errors. */
const DOUBT = 1.5
/** Calls that go elsewhere before a slow provider is tried again: first, and once it has proved slow again. */
const RETRIAL_AFTER = { first: 32, later: 256 }
/** A caller with few calls does not wait for so many. */
const STALE_AFTER_MS = 30_000
const BRIEF = { underMs: 50, samples: 8 }

export class Pace {
  samples = 0
  /** Calls that have gone elsewhere for its slowness, since it last had one. */
  passedOver = 0
  private mean = 0
  private variance = 1
  private sampledAt = 0
  private retrialAfter = RETRIAL_AFTER.first
  private isOnRetrial = false

  /** With the slack. */
  get paddedMs(): number {
    return Math.exp(this.mean)
  }

  get typicalMs(): number | undefined {
    return this.samples === 0 ? undefined : Math.max(0, this.paddedMs - SLACK_MS)
  }

  /** So brief that the round trip between one call and the next is a part of it worth saving. */
  get isBrief(): boolean {
    return this.samples >= BRIEF.samples && this.paddedMs < BRIEF.underMs + SLACK_MS
  }

  /** Work that failed or was cut short shows only that the provider is no faster than that. */
  record(elapsedMs: number, isComplete: boolean, now: number): void {
    const difference = Math.log(elapsedMs + SLACK_MS) - this.mean
    if (!isComplete && this.samples > 0 && difference < 0) return
    const hasRecovered = this.isOnRetrial && difference < -Math.min(1, 2 * Math.sqrt(this.variance))
    if (hasRecovered) this.forget()
    this.isOnRetrial = false
    this.sampledAt = now
    this.passedOver = 0
    if (this.samples < SAMPLES_KEPT) this.samples++
    this.mean += difference / this.samples
    if (this.samples > 1) this.variance += (difference * difference - this.variance) / this.samples
  }

  isFasterThan(other: Pace): boolean {
    return this.mean < other.mean
  }

  /** From 1 up. */
  timesSlowerThan(other: Pace): number {
    if (this.samples === 0 || other.samples === 0 || this.mean <= other.mean) return 1
    const variance = Math.max(this.variance, other.variance) * (1 / this.samples + 1 / other.samples)
    const gap = this.mean - other.mean - DOUBT * Math.sqrt(variance)
    return gap > 0 ? Math.exp(gap) : 1
  }

  isRetrialDue(now: number): boolean {
    if (this.passedOver < RETRIAL_AFTER.first) return false
    return this.passedOver >= this.retrialAfter || now - this.sampledAt >= STALE_AFTER_MS
  }

  onRetrial(now: number): void {
    this.isOnRetrial = true
    this.passedOver = 0
    this.sampledAt = now
    this.retrialAfter = RETRIAL_AFTER.later
  }

  /** The next sample stands alone. */
  forget(): void {
    this.samples = 0
    this.variance = 1
    this.retrialAfter = RETRIAL_AFTER.first
  }
}
