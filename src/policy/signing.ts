/** From a policy as it is written to the record that the team's key signs. */
import { activePartners } from '../federation/records.ts'
import type { Confirmation } from '../observe/record-actions.ts'
import { libraryError } from '../protocol/errors.ts'
import { pathText } from '../protocol/values.ts'
import type { Administrator } from '../trust/administrator.ts'
import type { TeamRecords } from '../trust/team-records.ts'
import { findMistakes, teamsIn, type Mistake, type TeamNames } from './mistakes.ts'
import { CURRENT_POLICY, POLICY, policySchema, type PolicyInput, type SignedPolicy } from './schema.ts'

const MISTAKES_NAMED = 5

export interface AppliedPolicy extends Confirmation {
  version: number
  rules: number
}

export function teamNamesOf(records: TeamRecords, ownName: string): TeamNames {
  return [[ownName, records.team], ...activePartners(records).map(([id, { name }]): [string, string] => [name, id])]
}

function refuse(mistakes: Array<{ path: PropertyKey[]; message: string }>): never {
  const faults = mistakes.slice(0, MISTAKES_NAMED).map(({ path, message }) => `${pathText('policy', path)}: ${message}`)
  const details = { mistakes: mistakes.map(({ path, message }) => ({ path, message }) as Mistake) }
  throw libraryError('INVALID_OPTION', `The policy has a mistake, and was not applied. ${faults.join('; ')}.`, {
    details
  })
}

/** Throws `INVALID_OPTION`, with each mistake and its path in `details.mistakes`. */
export function preparePolicy(written: PolicyInput, known: TeamNames, source?: string): SignedPolicy {
  const { data: policy, error } = policySchema.safeParse(written)
  if (!policy) return refuse(error.issues)
  const mistakes = findMistakes(policy, known)
  if (mistakes.length > 0) refuse(mistakes)
  const named = new Set(policy.rules.flatMap(teamsIn).map(({ name }) => name))
  return { ...policy, teams: known.filter(([name]) => named.has(name)), ...(source !== undefined && { source }) }
}

export async function publishPolicy(
  admin: Administrator,
  written: PolicyInput,
  source?: string
): Promise<AppliedPolicy> {
  const policy = preparePolicy(written, teamNamesOf(admin.records, admin.node.team.name), source)
  const record = admin.sign(POLICY, CURRENT_POLICY, policy)
  return { version: record.version, rules: policy.rules.length, ...(await admin.publish([record])) }
}
