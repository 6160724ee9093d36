/** Whether the team's partners answer, and what each has granted. */
import type { PartnerInfo } from 'agent-reach/admin'
import { counted } from '../common/words.ts'
import { findingsOf, type Finding } from './findings.ts'
import type { Viewpoint } from './network.ts'

export async function checkPartners({ node, from }: Viewpoint): Promise<Finding[]> {
  const { ok, warn } = findingsOf('partners')
  const partners: PartnerInfo[] = await node.call('reach.partners.list', undefined, { to: from })
  return partners.map(({ name, fault, received }) => {
    if (fault !== undefined) return warn(`"${name}" ${fault}.`)
    const granted = counted(received?.capabilities.length ?? 0, 'name')
    return ok(`"${name}" is in touch, and lets this team call ${granted}. \`reach federate list\` shows its grants.`)
  })
}
