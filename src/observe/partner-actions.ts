/** `reach.partners.*`: how one node stands with each partner, and what teammates ask it about one. */
import { z } from 'zod'
import type { Federation } from '../federation/federation.ts'
import { faultOf } from '../federation/outlook.ts'
import type { Granted } from '../federation/partners.ts'
import { ASK_CONTACTS, ASK_MANIFEST } from '../federation/teammates.ts'
import type { ActionHost } from './host.ts'

const grantedSchema = z.object({ capabilities: z.array(z.string()), events: z.array(z.string()) })

const partnerSchema = z.object({
  /** This team's name for it. */
  name: z.string(),
  team: z.object({ id: z.string(), name: z.string() }),
  /** Those on its card. */
  addresses: z.array(z.string()),
  allow: z.array(z.string()),
  /** To it. */
  granted: grantedSchema,
  /** From it. Missing until one of its nodes has been met. */
  received: grantedSchema.optional(),
  isInTouch: z.boolean(),
  /** Why not, in words that follow its name. */
  fault: z.string().optional()
})

export type PartnerInfo = z.infer<typeof partnerSchema>

const listsOf = ({ capabilities, events }: Granted) => ({
  capabilities: [...capabilities].toSorted(),
  events: [...events].toSorted()
})

export function providePartnerActions({ capabilities }: ActionHost, federation: Federation): void {
  const { relations } = federation

  async function list(): Promise<PartnerInfo[]> {
    await federation.meetAll()
    return Array.from(relations.values(), (relation): PartnerInfo => {
      const { name, id, teamName, addresses, ranges, granted, received } = relation.partner
      const isInTouch = relation.lookout.state === 'level'
      return {
        name,
        team: { id, name: teamName },
        addresses,
        allow: ranges,
        granted: listsOf(granted),
        ...(received && { received: listsOf(received) }),
        isInTouch,
        ...(!isInTouch && { fault: faultOf(relation) ?? 'has yet to answer' })
      }
    }).toSorted((a, b) => (a.name < b.name ? -1 : 1))
  }
  const description = "The team's partners, what is granted each way, and whether this node is in touch"
  capabilities.provideBuiltIn('reach.partners.list', { description, output: z.array(partnerSchema) }, list, 'agent')

  const input = z.strictObject({ team: z.string() })
  capabilities.provideBuiltIn(
    ASK_MANIFEST,
    { description: "This node's manifest for one partner", input },
    ({ team }: z.infer<typeof input>) => {
      const relation = relations.get(team)
      return relation?.own.bytes(relation.partner)
    },
    'members'
  )
  capabilities.provideBuiltIn(
    ASK_CONTACTS,
    { description: "Where this node last saw one partner's nodes", input },
    ({ team }: z.infer<typeof input>) => relations.get(team)?.contacts.all() ?? [],
    'members'
  )
}
