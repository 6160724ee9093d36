/** Keeps one bridge connected: a session at a time, with a growing pause after each that fails. */
import { once } from 'node:events'
import { setTimeout as delay } from 'node:timers/promises'
import { formatDuration } from '../common/durations.ts'
import { messageOf } from '../failure.ts'
import type { Connect, Session } from './bridge.ts'
import { Offers } from './offers.ts'
import type { CommonSettings } from './settings.ts'

const FIRST_PAUSE_MS = 100
const LONGEST_PAUSE_MS = 10_000
/** A session that lasted this long was no crash loop, so the pauses start afresh. */
const STEADY_MS = 10_000

export type Surroundings = Pick<Session, 'node' | 'name' | 'folder' | 'log'>

export class Supervisor {
  readonly settings: CommonSettings
  /** Gives the fault of the first attempt, or nothing once it has connected. */
  readonly firstFault: Promise<string | undefined>
  isConnected = false
  private readonly connect: Connect<CommonSettings>
  private readonly surroundings: Surroundings
  private readonly retiring = new AbortController()
  private readonly running: Promise<void>
  private onAttempt!: (fault: string | undefined) => void
  private current: { offers: Offers; ending: AbortController } | undefined
  private fault: string | undefined

  constructor(connect: Connect<CommonSettings>, settings: CommonSettings, surroundings: Surroundings) {
    this.connect = connect
    this.settings = settings
    this.surroundings = surroundings
    this.firstFault = new Promise((resolve) => (this.onAttempt = resolve))
    this.running = this.run()
  }

  /** Withdraws at once, and lets go of the other side when the jobs under way have ended. */
  async retire(): Promise<void> {
    this.retiring.abort()
    await this.current?.offers.withdraw()
    await this.stop()
  }

  async stop(): Promise<void> {
    this.retiring.abort()
    this.current?.ending.abort(new Error('The bridge has stopped.'))
    await this.running
  }

  private async run(): Promise<void> {
    const { signal } = this.retiring
    for (let failures = 0; !signal.aborted; failures++) {
      if ((await this.runSession()) > STEADY_MS) failures = 0
      const pause = Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2)
      await delay(pause, undefined, { signal }).catch(() => {})
    }
  }

  /** Gives how long it stayed connected. */
  private async runSession(): Promise<number> {
    const { node, log } = this.surroundings
    const { offers, ending } = (this.current = { offers: new Offers(node, log), ending: new AbortController() })
    const { signal } = ending
    const ended = once(signal, 'abort')
    const releases: Array<() => unknown> = []
    const release = async (action: () => unknown) => {
      try {
        await action()
      } catch (error) {
        log(`warning: ${messageOf(error)}`)
      }
    }
    let lastWords = () => ''
    const lose = (why: string) => ending.abort(new Error(`${why} ${lastWords()}`.trimEnd()))
    // First of the listeners, so that no job is given to a connection that is being closed.
    signal.addEventListener('abort', () => {
      this.isConnected = false
      void offers.withdraw()
      offers.loseJobs(messageOf(signal.reason))
    })
    const session: Session = {
      ...this.surroundings,
      signal,
      lose,
      explainWith: (words) => (lastWords = words),
      offer: (all) => offers.replace(all),
      onEnd: (action) => void (signal.aborted ? release(action) : releases.unshift(action))
    }

    const { startTimeout } = this.settings
    const timer = setTimeout(() => lose(`It did not answer within ${formatDuration(startTimeout)}.`), startTimeout)
    await Promise.race([ended, this.connect(this.settings, session).catch((error: unknown) => lose(messageOf(error)))])
    clearTimeout(timer)
    const connectedAt = performance.now()
    if (!signal.aborted) this.noteConnected()
    await ended
    const lasted = performance.now() - connectedAt
    this.noteFault(messageOf(signal.reason))
    for (const action of releases) await release(action)
    return lasted
  }

  private noteConnected(): void {
    if (this.fault !== undefined) this.surroundings.log('It has recovered.')
    this.fault = undefined
    this.isConnected = true
    this.onAttempt(undefined)
  }

  private noteFault(fault: string): void {
    const isNews = fault !== this.fault && !this.retiring.signal.aborted
    this.fault = fault
    this.onAttempt(fault)
    // A turn later, since a node that fails for this fault says so itself.
    setImmediate(() => {
      if (isNews && !this.retiring.signal.aborted) this.surroundings.log(`error: ${fault} It is out until it recovers.`)
    })
  }
}
