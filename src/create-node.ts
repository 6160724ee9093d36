/** A node on the real ports. */
import { existsSync } from 'node:fs'
import { join, resolve } from 'node:path'
import type { NodeOptions, ReachNode } from './api.ts'
import { assembleNode } from './assemble.ts'
import { AddressBook } from './home/address-book.ts'
import { openFolder, openFreeFolder } from './home/data-folders.ts'
import { Home } from './home/home.ts'
import { isGivenInvite, resolveInvite } from './home/membership.ts'
import { defaultListen, parseAddress } from './net/addresses.ts'
import { createLibp2pNetwork } from './net/libp2p-network.ts'
import { nodeOptionsSchema } from './options.ts'
import { checkOptions } from './protocol/check-options.ts'
import { RELAY_TAG } from './relay/relays.ts'
import { systemClock, systemRandom } from './system.ts'

/** Where `@opentelemetry/api` keeps what the application has registered. Without that, it need not be loaded. */
const hasTracerProvider = () => Reflect.get(globalThis, Symbol.for('opentelemetry.js.api.1'))?.trace !== undefined

export async function createNode(options: NodeOptions = {}): Promise<ReachNode> {
  const checked = checkOptions('createNode', nodeOptionsSchema, options)
  const listen = checked.listen.map((address) => parseAddress('listen', address))
  const announce = checked.announce.map((address) => parseAddress('announce', address))
  const bootstrap = checked.bootstrap.map((address) => parseAddress('bootstrap', address))
  const via = checked.via.map((address) => parseAddress('via', address))
  const home = new Home(checked.home)
  const invite = await resolveInvite(checked, home)
  const seeds = [...new Set([...bootstrap, ...invite.bootstrap])]
  const isRelayOnly = invite.terms.limits?.relayOnly === true
  const relay = isRelayOnly ? 'only' : checked.relay
  const teamRecords = await home.records(invite.terms.team).read()

  const telemetry =
    (checked.openTelemetry ?? hasTracerProvider()) ? (await import('./open-telemetry.ts')).openTelemetry() : undefined
  const nodesFolder = home.nodesFolder(invite.terms.team)
  const { dir, store } = checked.dir
    ? await openFolder(checked.dir)
    : await openFreeFolder(join(nodesFolder, invite.terms.agent), invite.terms.team)
  // A server with an invite and a folder of its own has no need of a home, and may have none to write to.
  const addressBook = existsSync(home.path) && !isRelayOnly ? new AddressBook(nodesFolder) : undefined

  const node = await assembleNode({
    clock: systemClock,
    random: systemRandom,
    store,
    storeName: dir,
    createNetwork: (self) =>
      createLibp2pNetwork({
        ...self,
        listen: listen.length > 0 ? listen : defaultListen([...seeds, ...via]),
        announce,
        relay
      }),
    invite,
    teamRecords,
    reissue: isGivenInvite(checked)
      ? undefined
      : () => resolveInvite({ ...checked, team: invite.terms.teamName }, home),
    // A relay-only node dials nobody. Its guests tell it what it must know.
    ...(isRelayOnly ? { seeds: [] } : { seeds, via }),
    settings: relay ? { ...checked, tags: { ...checked.tags, [RELAY_TAG]: 'true' } } : checked,
    telemetry,
    meetLocals: addressBook?.meet.bind(addressBook),
    afterClose: addressBook?.leave.bind(addressBook),
    onProblem: ({ code, message }) => {
      // The one break in the library's silence: a node that is shut out, or cannot write, must not look healthy.
      if (!checked.logger) process.emitWarning(message, { type: 'ReachWarning', code })
    }
  })
  return Object.assign(node, { dir: resolve(dir) })
}
