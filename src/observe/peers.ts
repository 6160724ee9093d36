/** `reach.peers`: whom one node knows to be running, or why it knows nobody. */
import { z } from 'zod'
import type { Discovery } from '../discovery/discovery.ts'
import { KEEPER_TAG } from './outbox-actions.ts'
import type { TaskHost } from './task-actions.ts'

const peersSchema = z.object({
  peers: z.array(z.object({ id: z.string(), agent: z.string(), isKeeper: z.boolean() })),
  /** Empty unless the node is alone: what became of each bootstrap address. */
  seedFaults: z.array(z.string())
})

export type NodePeers = z.infer<typeof peersSchema>

export function providePeers({ node, capabilities }: TaskHost, discovery: Discovery): void {
  const options = { description: 'The other nodes that one node lists', output: peersSchema }
  const list = (): NodePeers => ({
    peers: discovery.catalog
      .listed()
      .filter(({ id }) => id !== node.self.principal.id)
      .map(({ id, manifest }) => ({ id, agent: manifest.author.agent, isKeeper: KEEPER_TAG in manifest.body.tags })),
    seedFaults: discovery.seedFaults()
  })
  capabilities.provideBuiltIn('reach.peers', options, list, 'agent')
}
