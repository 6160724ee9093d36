import { once } from 'node:events'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { serveStdio, StdioServerTransport } from '@modelcontextprotocol/server/stdio'
import { up } from '../commands/up.ts'
import { checkFlags, configAlone } from '../config/alone.ts'
import type { Config, ConfigFlags } from '../config/load.ts'
import { messageOf } from '../failure.ts'
import { peersOf } from '../cli/join.ts'
import { MAX_MESSAGE_BYTES } from '../provide/messages.ts'
import { stopSignal } from '../cli/signals.ts'
import { log } from '../up/log.ts'
import { Sidecar } from '../up/sidecar.ts'
import { mcpSchema } from './settings.ts'

interface Flags extends ConfigFlags {
  tool?: string[]
  http?: string
}

async function configOf(flags: Flags): Promise<Config> {
  const more = { ofFile: ['mcp'], own: flags.http === undefined ? [] : ['http'] } as const
  const config = await configAlone(flags, 'mcp-client', {}, more)
  const mcp = checkFlags(mcpSchema, { tools: flags.tool ?? config.settings.mcp?.tools }, () => '--tool')
  return { ...config, settings: { ...config.settings, mcp } }
}

/** Standard output belongs to the protocol. It ends when its client closes the input. */
async function overStdio(flags: Flags): Promise<void> {
  const stop = stopSignal()
  const stopped = once(stop, 'abort')
  const sidecar = await Sidecar.start(await configOf(flags))
  const { node, mcp: gateway } = sidecar
  const transport = new StdioServerTransport(undefined, undefined, { maxBufferSize: MAX_MESSAGE_BYTES })
  const onerror = (error: Error) => log(`warning: ${messageOf(error).slice(0, 500)}`)
  const serving = serveStdio(({ era }) => gateway!.lastingServerFor(era), { transport, onerror })
  const hungUp = new Promise<true>((resolve) => {
    const { onclose } = transport
    transport.onclose = () => {
      onclose?.()
      resolve(true)
    }
  })
  let hasHungUp: unknown
  try {
    log(`${node.name} serves the team ${node.team.name} over stdio`)
    for (const fault of (await peersOf(node)).seedFaults) log(`warning: The bootstrap address ${fault}.`)
    hasHungUp = await Promise.race([hungUp, stopped, sidecar.abandoned.then((error) => Promise.reject(error))])
  } finally {
    const { waitingTasks } = await sidecar.close(hasHungUp === true ? 0 : undefined)
    await nextTurn()
    await serving.close()
    process.stdin.destroy()
    if (waitingTasks > 0) log(`warning: Unfinished tasks: ${waitingTasks}. They go on when this is started again.`)
  }
}

export function mcp(flags: Flags): Promise<void> {
  return flags.http === undefined ? overStdio(flags) : up(flags, configOf)
}
