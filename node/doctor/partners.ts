/** Whether the team's partners answer, and what each has granted. */
import type { PartnerInfo } from 'agent-reach/admin'
import { counted } from '../common/words.ts'
import { findingsOf, type Finding } from './findings.ts'
import type { Viewpoint } from './network.ts'

export async function checkPartners({ node, from }: Viewpoint): Promise<Finding[]> {
  const { ok, warn } = findingsOf('partners')
  const partners: PartnerInfo[] = await node.call('reach.partners.list', undefined, { to: from })
  return partners.map(
    ({ name, addresses, fault, received: { capabilities, events } = { capabilities: [], events: [] } }) => {
      const isOnlyCaller = addresses.length + capabilities.length + events.length === 0
      if (fault !== undefined && isOnlyCaller)
        return ok(`"${name}" has no address on its card, so it must dial this team.`)
      if (fault !== undefined) return warn(`"${name}" ${fault}.`)
      const granted = counted(capabilities.length, 'name')
      return ok(`"${name}" is in touch, and lets this team call ${granted}. \`reach federate list\` shows its grants.`)
    }
  )
}
