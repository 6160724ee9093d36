/** `reach.peers`: whom one node knows to be running, or why it knows nobody. */
import { z } from 'zod'
import type { Entry } from '../discovery/catalog.ts'
import type { Discovery } from '../discovery/discovery.ts'
import type { ActionHost } from './host.ts'
import { othersIn } from './host.ts'
import { KEEPER_TAG } from './outbox-actions.ts'

const peerSchema = z.object({
  id: z.string(),
  agent: z.string(),
  state: z.enum(['up', 'not-ready', 'draining', 'lost']),
  reason: z.string().optional(),
  /** Whether this node hears from it directly now. */
  isConnected: z.boolean(),
  isKeeper: z.boolean(),
  addresses: z.array(z.string()),
  capabilities: z.int(),
  tags: z.record(z.string(), z.string()),
  weight: z.number(),
  inviteExpires: z.string()
})

const peersSchema = z.object({
  peers: z.array(peerSchema),
  /** Those that went silent with no goodbye, until their leases end. */
  lost: z.array(peerSchema),
  /** Empty unless the node is alone: what became of each bootstrap address. */
  seedFaults: z.array(z.string())
})

export type PeerInfo = z.infer<typeof peerSchema>
export type NodePeers = z.infer<typeof peersSchema>

export function providePeers({ node, capabilities }: ActionHost, discovery: Discovery): void {
  const { catalog } = discovery
  const describe = ({ id, listed, manifest: { author, body } }: Entry): PeerInfo => ({
    id,
    agent: author.agent,
    ...(listed ? (body.unavailable ?? { state: 'up' }) : { state: 'lost' }),
    isConnected: catalog.hasContact(id),
    isKeeper: KEEPER_TAG in body.tags,
    addresses: body.addresses,
    capabilities: body.offers.length,
    tags: body.tags,
    weight: body.weight,
    inviteExpires: new Date(author.expiresAt).toISOString()
  })
  const list = (): NodePeers => {
    const others = othersIn(catalog, node)
    return {
      peers: others.filter(({ listed }) => listed).map(describe),
      lost: others.filter(({ listed }) => !listed).map(describe),
      seedFaults: discovery.seedFaults()
    }
  }
  const options = { description: 'The other nodes that one node lists', output: peersSchema }
  capabilities.provideBuiltIn('reach.peers', options, list, 'agent')
}
