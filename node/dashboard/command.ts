/** `reach dashboard`. */
import { once } from 'node:events'
import { Refusal } from '../failure.ts'
import { during, type JoinOptions } from '../cli/join.ts'
import { stopSignal } from '../cli/signals.ts'
import { announce } from './announce.ts'
import { serveDashboard } from './serve.ts'

interface Flags extends JoinOptions {
  http: string
  origin?: string[]
  tokenFile?: string
  json?: true
}

export function dashboard(flags: Flags): Promise<void> {
  const { http: listen, origin: origins = [], tokenFile, json } = flags
  const stopped = once(stopSignal(), 'abort')
  return during(flags, async (stay) => {
    if (!stay.isOperator) {
      const advice = 'Run it where the team key is, or with an invite from `reach invite <name> --role operator`.'
      throw new Refusal(`The dashboard needs the operator role, which this invite lacks. ${advice}`)
    }
    const node = await stay.openAny()
    const hosts = origins.flatMap((origin) => URL.parse(origin)?.host || [])
    const served = await serveDashboard(node, { listen, hosts, origins, tokenFile })
    announce(served, node.team.name, json)
    await stopped
    await served.close()
  })
}
