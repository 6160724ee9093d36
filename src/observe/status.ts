/** `reach.status`: what one node is, holds and has done. */
import { z } from 'zod'
import type { Caller } from '../delivery/calling/caller.ts'
import { eventCountsSchema, type Tally } from '../delivery/fan-out/tally.ts'
import type { Jobs } from '../delivery/providing/jobs.ts'
import type { Discovery } from '../discovery/discovery.ts'
import type { NodeContext } from '../protocol/context.ts'

const statusSchema = z.object({
  id: z.string(),
  agent: z.string(),
  team: z.object({ id: z.string(), name: z.string() }),
  addresses: z.array(z.string()),
  uptimeMs: z.number(),
  inviteExpires: z.string(),
  capabilities: z.array(z.object({ name: z.string(), concurrency: z.int(), running: z.int(), queued: z.int() })),
  /** The other nodes that it lists, and those of them that it reconciles with. */
  knownPeers: z.int(),
  neighbours: z.array(z.string()),
  openCalls: z.int(),
  events: eventCountsSchema,
  /** Those that it has sent, and that have yet to end. */
  unfinishedTasks: z.int(),
  storedBytes: z.number()
})

export type NodeStatus = z.infer<typeof statusSchema>

export function provideStatus(node: NodeContext, discovery: Discovery, jobs: Jobs, caller: Caller, tally: Tally): void {
  const startedAt = node.clock.now()
  const { id, agent, team } = node.self.principal
  const options = { description: "One node's identity, capabilities, peers and load", output: statusSchema }
  jobs.capabilities.provideBuiltIn('reach.status', options, (): NodeStatus => ({
    id,
    agent,
    team: { id: team, name: node.self.teamName },
    addresses: node.network.addresses(),
    uptimeMs: Math.round(node.clock.now() - startedAt),
    inviteExpires: new Date(node.self.principal.expiresAt).toISOString(),
    capabilities: jobs.capabilities.offered().map(({ definition: { offer }, running, queue }) => ({
      name: offer.name,
      concurrency: offer.concurrency,
      running,
      queued: queue.size
    })),
    knownPeers: discovery.catalog.listed().filter((entry) => entry.id !== id).length,
    neighbours: [...new Set(Array.from(discovery.neighbours.all, (neighbour) => neighbour.id))],
    openCalls: caller.count,
    events: tally.counts,
    unfinishedTasks: jobs.retained.unfinishedTasks,
    storedBytes: jobs.retained.storedBytes
  }))
}
