/** `callAll`: one ordinary call to each agent that provides the capability. */
import type { AgentOutcome, CallAllOptions } from '../../api.ts'
import type { ReachError } from '../../protocol/errors.ts'
import { checkCalledName } from '../../protocol/names.ts'
import type { Route } from '../../routing/route.ts'
import { wantOf } from '../../routing/want.ts'
import { callAllSettings, type CallSettings, type Parent } from '../calling/call-options.ts'
import { Call } from '../calling/call.ts'
import type { Caller } from '../calling/caller.ts'
import type { Want } from '../calling/dispatcher.ts'

/** Waits as any call does, and ends with the providers in place of sending to one. */
class FirstProviders extends Call {
  override consider(routes: readonly Route[]): void {
    this.settle(new Uint8Array(), routes, undefined)
  }

  protected override get isRepeat(): boolean {
    return this.order.settings.key !== undefined
  }

  protected override want(): Want {
    return { ...super.want(), needs: 'routes' }
  }
}

export async function callAll(
  caller: Caller,
  capability: string,
  input: unknown,
  options: CallAllOptions | undefined,
  parent?: Parent
): Promise<AgentOutcome[]> {
  checkCalledName(capability)
  const { clock } = caller.node
  const settings = callAllSettings(options)
  const order = caller.prepare(capability, input, settings, false, parent)
  caller.discovery.presence.flush()
  const tier = caller.chooser.tierFor(wantOf(capability, settings))
  let { routes } = caller.table.poolFor(tier)
  if (routes.length === 0) {
    const startedAt = clock.now()
    routes = await new Promise((resolve, reject) => caller.carryOn(order, resolve, reject, FirstProviders))
    if (settings.timeoutMs !== undefined) settings.timeoutMs -= clock.now() - startedAt
  }
  const branchTo = (agent: string) =>
    new Promise((resolve, reject) =>
      caller.carryOn({ ...order, settings: settingsFor(agent, settings, options) }, resolve, reject)
    ).then(
      (result): AgentOutcome => ({ agent, ok: true, result }),
      (error: ReachError): AgentOutcome => ({ agent, ok: false, error })
    )
  return Promise.all([...new Set(routes.map(({ agent }) => agent))].toSorted().map(branchTo))
}

function settingsFor(
  agent: string,
  shared: CallSettings,
  { onProgress, onAsk, onRestart }: CallAllOptions = {}
): CallSettings {
  // A spread that adds fields is several times slower.
  const own = Object.assign({}, shared)
  own.to = agent
  // A key has one holder, so each agent needs its own.
  if (shared.key) own.key = `\0${agent}\0${shared.key}`
  if (onProgress) own.onProgress = (update) => onProgress(update, agent)
  if (onAsk) own.onAsk = (question) => onAsk(question, agent)
  if (onRestart) own.onRestart = () => onRestart(agent)
  return own
}
