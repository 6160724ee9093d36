/** What a revocation or a suspension does to a node's connections, catalog and work. */
import type { Discovery } from '../discovery/discovery.ts'
import type { NodeContext } from '../protocol/context.ts'
import type { Bar } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import type { Links } from './calling/links.ts'
import type { Jobs } from './providing/jobs.ts'
import type { Provider } from './providing/provider.ts'

export interface Affected {
  node: NodeContext
  discovery: Discovery
  links: Links
  provider: Provider
  jobs: Jobs
}

export function shutOutTheBarred({ node, discovery, links, provider, jobs }: Affected): void {
  const { events, network, roster, self } = node
  const { catalog, neighbours } = discovery
  const isOther = ({ id }: Principal) => id !== self.principal.id

  const barred = [...catalog.all()].filter(({ manifest: { author } }) => isOther(author) && roster.barOn(author))
  for (const entry of barred) {
    const { author: principal, body } = entry.manifest
    catalog.remove(entry)
    neighbours.lost.forget(entry.id)
    if (!body.left) events.emit?.({ type: 'peer.barred', peer: entry.id, reason: roster.barOn(principal)!, principal })
  }

  /** Work keeps the principal that it came with, though its node may have taken a new invite since. */
  function barOn(peer: Principal): Bar | undefined {
    const hasRenewed = catalog.get(peer.id)?.manifest.author.agent === peer.agent
    return hasRenewed || !isOther(peer) ? undefined : roster.barOn(peer)
  }
  // The callers of a node that is itself shut out have given their work up, or sent it elsewhere.
  const ownBar = roster.barOn(self.principal)
  provider.shutOut(barOn)
  jobs.shutOut((caller) => barOn(caller) ?? (isOther(caller) ? ownBar : undefined))
  links.shutOut(barOn)
  network.shutOut((peer) => isOther(peer) && roster.barOn(peer) !== undefined)
}
