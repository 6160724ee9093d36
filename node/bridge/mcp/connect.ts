/** Starts an MCP server's program, or dials its URL. */
import { resolve } from 'node:path'
import type { Connect, Session } from '../bridge.ts'
import { ChildTransport } from './child-transport.ts'
import { reasonFor } from './errors.ts'
import { Server } from './server.ts'
import type { McpBridgeSettings } from './settings.ts'
import { UrlTransport } from './url-transport.ts'

async function runProgram(settings: McpBridgeSettings, session: Session, mode: 'auto' | 'legacy'): Promise<void> {
  const { command = [], cwd = '.', env } = settings
  const child = new ChildTransport({ command, cwd: resolve(session.folder, cwd), env }, session.log)
  let fault: string | undefined
  child.onFault = (why) => (fault = why)
  try {
    await new Server(settings, session, mode).open(child, () => child.lastWords)
  } catch (error) {
    // Some older servers exit on any request that comes before their handshake.
    if (mode === 'auto' && child.hasExited && !session.signal.aborted) return runProgram(settings, session, 'legacy')
    throw new Error(fault ?? `${reasonFor(error)}.`, { cause: error })
  }
  child.onFault = (why) => session.lose(why)
  if (fault !== undefined) session.lose(fault)
}

export const connect: Connect<McpBridgeSettings> = async (settings, session) => {
  const { url, headers } = settings
  if (url === undefined) return runProgram(settings, session, 'auto')
  await new Server(settings, session, 'auto').open(new UrlTransport(url, headers)).catch((cause: unknown) => {
    throw new Error(`${reasonFor(cause)}.`, { cause })
  })
}
