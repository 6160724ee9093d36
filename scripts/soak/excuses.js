/** Whether a fault could have caused a failure, going by the promises. docs/soak.md gives the rule. */
import { agentKey } from '../../dist/src/delivery/keys.js'
import { defaults, SECOND } from '../../dist/src/protocol/limits.js'
import { rankForKey } from '../../dist/src/routing/rendezvous.js'
import { MENDING_MS } from '../../dist/src/testing/checker/limits.js'

const LIFTED_BY = { crash: 'restart', freeze: 'thaw', partition: 'heal' }
/** A kill is recorded once the process has gone, which its peers may notice first. */
const RECORDING_MS = SECOND

const OF_OUTAGES = new Set(['UNREACHABLE', 'NO_PROVIDER', 'DEADLINE', 'NODE_DOWN'])

function outagesOf({ faults, settlings }) {
  return faults
    .filter(({ kind }) => kind in LIFTED_BY)
    .map(({ kind, at, nodes: [node], groups }) => {
      const lifting = faults.find((next) => next.at >= at && next.kind === LIFTED_BY[kind] && next.nodes[0] === node)
      const liftedAt = lifting?.at ?? Infinity
      const agreedAt = settlings.find(({ startedAt }) => startedAt >= liftedAt)?.endedAt ?? Infinity
      const parts = (a, b) => (groups ? groups[0].includes(a) !== groups[0].includes(b) : a === node || b === node)
      return { kind, node, parts, from: at - RECORDING_MS, liftedAt, mendedAt: agreedAt + MENDING_MS }
    })
}

export class Excuses {
  #outages
  #lives
  #idempotent
  #callsByKey = new Map()

  constructor(history) {
    this.#outages = outagesOf(history)
    this.#lives = [...new Map(history.lives.map((life) => [life.id, life])).values()]
    this.#idempotent = new Set(history.runs.filter((run) => run.idempotent).map((run) => run.capability))
    for (const call of history.calls.filter(({ key }) => key !== undefined))
      this.#callsByKey.set(call.key, [...(this.#callsByKey.get(call.key) ?? []), call])
  }

  /** Of a call that succeeded, whether it would have been excused had it failed at that moment. */
  coversCall(call) {
    const { node, capability, key, sends, startedAt, end } = call
    if (!end.ok && !OF_OUTAGES.has(end.code)) return false
    const isIdempotent = this.#idempotent.has(capability)
    if (key !== undefined && !isIdempotent && this.#isSpoiled(call)) return true
    const outages = this.#outagesAt(end.at)
    // A node needs no time to find itself again.
    const isLost = (provider) =>
      outages.some(({ parts, liftedAt }) => parts(node, provider) && (provider !== node || startedAt <= liftedAt))
    const providers = this.#providersOf(call)
    if (providers.length === 0) return false
    if (providers.every((life) => isLost(life.node))) return true
    if (sends.length === 0) return key !== undefined && isLost(this.#holderOf(call, providers))
    // Work that may have started waits for its provider, and may learn too late that it is free to go elsewhere.
    const isOutOfTime = end.code === 'DEADLINE'
    const stays = sends.filter(({ to, at }) => !isOutOfTime || at < end.at - MENDING_MS || isLost(to))
    if (stays.length === 0 || !isLost(stays.at(-1).to)) return false
    if (!isIdempotent) return isOutOfTime || key !== undefined || end.outcome !== 'not-run'
    // A key that has a result must give that one, so it cannot fail over.
    if (key !== undefined && this.#earlierCalls(call).some((other) => other.end?.ok)) return true
    return stays.at(-1).attempt >= call.maxAttempts && stays.every(({ to }) => isLost(to))
  }

  /** A task outwaits a freeze, a partition and its sender's death. Only the death of its provider can end it. */
  coversTask({ capability, outcome = 'unknown' }, dispatches, endedAt) {
    const wasKilled = ({ to, at }) => this.#killsOf(to).some(({ liftedAt, from }) => at <= liftedAt && from <= endedAt)
    if (outcome !== 'unknown' || dispatches.length === 0) return false
    const last = dispatches.at(-1).to
    if (!this.#outagesAt(endedAt).some(({ kind, node }) => kind === 'crash' && node === last)) return false
    const lost = new Set(dispatches.filter(wasKilled).map(({ attempt }) => attempt))
    if (this.#idempotent.has(capability)) return lost.size >= defaults.attempts
    return dispatches.some((dispatch) => dispatch.to === last && wasKilled(dispatch))
  }

  #outagesAt(time) {
    return this.#outages.filter(({ from, mendedAt }) => from <= time && time <= mendedAt)
  }

  #killsOf(name) {
    return this.#outages.filter(({ kind, node }) => kind === 'crash' && node === name)
  }

  #providersOf({ capability, to }) {
    return this.#lives.filter(({ id, provided }) => provided.includes(capability) && (to === undefined || to === id))
  }

  #earlierCalls({ key, agent, capability, startedAt }) {
    const isSameWork = (other) => other.agent === agent && other.capability === capability
    return this.#callsByKey.get(key).filter((other) => isSameWork(other) && other.startedAt < startedAt)
  }

  /** A key goes where it last went, and a new one to the first in rank. */
  #holderOf(call, providers) {
    const holder = this.#earlierCalls(call).findLast(({ sends }) => sends.length > 0)
    if (holder) return holder.sends.at(-1).to
    const routes = providers.map(({ id, node }) => ({ peer: id, node }))
    return rankForKey(routes, agentKey(call.capability, call.key))[0].node
  }

  /** A key whose provider was killed while it ran answers `unknown` from then on. */
  #isSpoiled(call) {
    if (!call.end.ok && call.end.outcome !== 'unknown') return false
    const wasCutShort = ({ sends, end }) =>
      end?.ok === false &&
      sends.some(({ to, at }) => this.#killsOf(to).some(({ from, liftedAt }) => at <= liftedAt && from <= end.at))
    const earlier = this.#earlierCalls(call)
    return earlier.some(wasCutShort) && !earlier.some(({ end }) => end?.ok)
  }
}
