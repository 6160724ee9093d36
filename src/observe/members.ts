/** `reach.members`: the invites with which the nodes in one node's catalog have joined. */
import { z } from 'zod'
import type { Discovery } from '../discovery/discovery.ts'
import { issuedSchema } from '../trust/issued.ts'
import type { ActionHost } from './host.ts'

const membersSchema = z.object({
  /** The other nodes, those that have gone in the last hour included. */
  members: z.array(issuedSchema.extend({ id: z.string(), isRunning: z.boolean() })),
  /** It has seeds, and has reached no member, so it cannot tell who runs. */
  isCutOff: z.boolean()
})

export type Members = z.infer<typeof membersSchema>

export function provideMembers({ node, capabilities }: ActionHost, discovery: Discovery): void {
  const options = { description: 'The nodes that one node knows of, and their invites', output: membersSchema }
  capabilities.provideBuiltIn('reach.members', options, (): Members => ({
    members: [...discovery.catalog.all()]
      .filter(({ id }) => id !== node.self.principal.id)
      .map(({ manifest, listed }) => ({ ...manifest.author, isRunning: listed })),
    isCutOff: discovery.seedFaults().length > 0
  }))
}
