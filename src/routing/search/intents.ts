/** Work that is addressed by what it should do. The intent becomes a name once, and from there it is any other call. */
import { z } from 'zod'
import type { Intent, IntentCandidate, ResolveOptions } from '../../api.ts'
import { AbortWatch } from '../../delivery/calling/abort-watch.ts'
import { callSettings, type CallSettings, type Parent } from '../../delivery/calling/call-options.ts'
import type { Caller } from '../../delivery/calling/caller.ts'
import { agentKey, keyPath } from '../../delivery/keys.ts'
import { storeFailure } from '../../delivery/retained.ts'
import { Serial } from '../../delivery/serial.ts'
import { checkOptions } from '../../protocol/check-options.ts'
import { unlessAborted, until } from '../../protocol/chores.ts'
import { libraryError, quote } from '../../protocol/errors.ts'
import { refusal, type Failure } from '../../protocol/failure.ts'
import { defaults, limits, SECOND } from '../../protocol/limits.ts'
import { partnerIn } from '../../protocol/names.ts'
import { decodeValue, encodeValue } from '../../protocol/values.ts'
import type { Finder } from '../find.ts'
import { roundScore, type Match } from './ranking.ts'

const CANDIDATES = 5
const SUMMARY_LENGTH = 200
const VERDICTS_KEPT = 1000
const VERDICT_LIFE_MS = 10 * SECOND
const CANCELED = refusal('CANCELED', 'The call was canceled.')
/** Stands for the capability in traces and metrics, since an intent's words may be a user's. */
const INTENT = '(intent)'
const TOO_MANY = refusal('BUSY', `This node is at its limit of ${limits.openIntents} open intents. Await some first.`)

const intentSchema = z.strictObject({ intent: z.string().trim().min(1).max(limits.queryLength) })

export const isIntent = (target: unknown): target is Intent =>
  typeof target === 'object' && target !== null && 'intent' in target

interface Search {
  intent: string
  settings: CallSettings
  parent: Parent | undefined
  stop: AbortController
  /** What to say if it ends now. */
  soFar: Failure
}

type Verdict = string | { failed: Failure; isTie: boolean }

export class Intents {
  private readonly caller: Caller
  private readonly finder: Finder
  private readonly keys = new Serial()
  private readonly aborts = new AbortWatch<AbortController>((stop) => stop.abort(CANCELED))
  private readonly verdicts = new Map<string, Promise<Verdict>>()
  private epoch = ''
  private open = 0

  constructor(caller: Caller, finder: Finder) {
    this.caller = caller
    this.finder = finder
  }

  /** Makes `call` or `send` take an intent too. */
  allow<Options extends ResolveOptions, Result>(
    byName: (capability: string, input: unknown, options: Options | undefined, parent?: Parent) => Promise<Result>
  ) {
    const byIntent = async (target: Intent, input: unknown, options: Options | undefined, parent?: Parent) => {
      const { intent } = checkOptions('An intent', intentSchema, target)
      const { clock } = this.caller.node
      const startedAt = clock.now()
      // The input is taken as it is now, as in any call.
      const { body } = this.caller.draft(INTENT, input, callSettings(options), false, parent)
      const name = await this.resolve(intent, options, parent)
      const timeoutMs = options?.timeoutMs && Math.max(1, options.timeoutMs - (clock.now() - startedAt))
      return byName(name, decodeValue(body), timeoutMs ? ({ ...options, timeoutMs } as Options) : options, parent)
    }
    return (target: string | Intent, input?: unknown, options?: Options, parent?: Parent) =>
      isIntent(target) ? byIntent(target, input, options, parent) : byName(target, input, options, parent)
  }

  async resolve(given: string, options: ResolveOptions | undefined, parent?: Parent): Promise<string> {
    const { intent } = checkOptions('An intent', intentSchema, { intent: given })
    const settings = callSettings(options)
    if (settings.affinity !== undefined) {
      const advice = 'Get the name with `resolveIntent`, and call that.'
      throw libraryError('INVALID_OPTION', `Work by intent keeps no order, so it takes no \`affinity\`. ${advice}`)
    }
    const timeoutMs = settings.timeoutMs ?? defaults.timeoutMs
    const soFar = refusal('DEADLINE', `The search for ${quote(intent)} took over ${timeoutMs} ms.`)
    const search: Search = { intent, settings, parent, stop: new AbortController(), soFar }
    const { stop } = search
    const timer = this.caller.node.clock.after(timeoutMs, () => stop.abort(search.soFar))
    const signals = [settings.signal, parent?.signal].filter((signal) => signal !== undefined)
    for (const signal of signals) this.aborts.add(signal, stop)
    if (signals.some(({ aborted }) => aborted)) stop.abort(CANCELED)
    if (++this.open > limits.openIntents) stop.abort(TOO_MANY)
    const chosen = await unlessAborted(stop.signal, this.remembering(search)).catch((error: unknown): Failure => {
      const failed = stop.signal.aborted ? (stop.signal.reason as Failure) : storeFailure(error, 'this node')
      // An earlier call may have run under the key.
      return settings.key === undefined ? failed : { ...failed, outcome: 'unknown' }
    })
    this.open--
    timer.cancel()
    for (const signal of signals) this.aborts.remove(signal, stop)
    if (typeof chosen === 'string') return chosen
    throw this.caller.refuse(INTENT, chosen, parent ?? settings)
  }

  /** A repeated key must reach the capability that had it, whatever has come on offer since. */
  private remembering(search: Search): Promise<string | Failure> {
    const { key, timeoutMs } = search.settings
    if (key === undefined) return this.choose(search)
    const { node, retained } = this.caller
    const path = `intent/${keyPath(node.self.principal, agentKey(JSON.stringify(search.intent), key))}`
    return this.keys.run(path, async () => {
      const known = await retained.get(path, z.string())
      const chosen = known?.value ?? retained.refusalIfFull() ?? (await this.choose(search))
      if (typeof chosen !== 'string') return chosen
      const keepMs = defaults.keyRetentionMs + (timeoutMs ?? defaults.taskTimeoutMs)
      await retained.put(path, chosen, { size: chosen.length, keepMs, sync: true, replacing: known?.receipt })
      return chosen
    })
  }

  private async choose(search: Search): Promise<string | Failure> {
    const { intent, parent, settings, stop } = search
    const { clock } = this.caller.node
    const { listings } = this.finder.ranking
    const endsAt = clock.now() + settings.waitForProvider
    const isOver = () => stop.signal.aborted || clock.now() >= endsAt || this.caller.closedBecause(parent) !== undefined
    if (settings.to !== undefined) await this.caller.federation.meetOwnerOf(settings.to)
    while (!stop.signal.aborted) {
      this.caller.discovery.presence.flush()
      const { edition } = listings
      const verdict = await this.judge(intent, settings.to)
      if (typeof verdict === 'string') return verdict
      search.soFar = verdict.failed
      // A newcomer could fill a gap, but is unlikely to break a tie.
      if (!verdict.isTie) await until(clock, Infinity, () => listings.edition !== edition || isOver())
      if (verdict.isTie || isOver()) break
    }
    return this.caller.closedBecause(parent) ?? search.soFar
  }

  /** Calls with one intent share a search, for a moment and while nothing changes. */
  private judge(intent: string, to: string | undefined): Promise<Verdict> {
    const { edition } = this.finder.ranking.listings
    const epoch = `${edition} ${Math.floor(this.caller.node.clock.now() / VERDICT_LIFE_MS)}`
    if (epoch !== this.epoch || this.verdicts.size >= VERDICTS_KEPT) this.verdicts.clear()
    this.epoch = epoch
    const name = `${to ?? ''} ${intent}`
    if (!this.verdicts.has(name)) this.verdicts.set(name, this.judgeAfresh(intent, to))
    return this.verdicts.get(name)!
  }

  private async judgeAfresh(intent: string, to: string | undefined): Promise<Verdict> {
    const { ranking } = this.finder
    // A partner writes its own descriptions, so it gets work by intent only when `to` names it.
    const isEligible = (name: string) =>
      to === undefined
        ? partnerIn(name) === undefined
        : ranking.listings.providersOf(name).some(({ entry }) => to === entry.id || to === entry.manifest.author.agent)
    const { matches, winner } = await ranking.rank(intent, isEligible)
    if (winner) return winner.name
    const isTie = matches.filter(({ fits }) => fits).length > 1
    return { failed: this.noWinner(intent, matches, isTie), isTie }
  }

  private noWinner(intent: string, matches: Match[], isTie: boolean): Failure {
    const candidates = matches.slice(0, CANDIDATES).map((match): IntentCandidate => ({
      name: match.name,
      description: this.finder.descriptionOf(match.name).slice(0, SUMMARY_LENGTH),
      score: roundScore(match.score)
    }))
    const names = candidates.map(({ name }) => `"${name}"`).join(', ')
    const missing = matches[0]?.words?.missing.slice(0, CANDIDATES).map(quote).join(', ')
    const fault =
      candidates.length === 0
        ? `No capability matches ${quote(intent)}. \`reach ls\` lists those on offer.`
        : isTie
          ? `${quote(intent)} could mean several capabilities. Call one by name, or say more: ${names}.`
          : `No capability clearly matches ${quote(intent)}${missing ? `: the nearest does not mention ${missing}` : ''}. ` +
            `Call one by name, or use its words: ${names}.`
    const message = `${fault} ${this.caller.discovery.describeIsolation()}`.trim()
    return refusal('NO_PROVIDER', message, { details: encodeValue({ candidates }) })
  }
}
