/** What to expect of a partner's capability for which no provider is in reach, and how to say why. */
import { FULL_RELAY_EXPLANATIONS } from '../discovery/dial-failures.ts'
import { listUpTo, quote } from '../protocol/errors.ts'
import { refusal, type Failure } from '../protocol/failure.ts'
import { partnerIn, unqualified } from '../protocol/names.ts'
import type { DialFailure } from '../protocol/ports.ts'
import type { Granted } from './partners.ts'
import type { Relation } from './relation.ts'

const NAMES_SHOWN = 5
const UNKNOWN_ADDRESS = 'has no node at any address that is known here. Check that it runs, or add its newest card'

const FAULTS: Partial<Record<DialFailure, string>> = {
  ...FULL_RELAY_EXPLANATIONS,
  silent: 'does not answer',
  certificate: 'has a TLS certificate that is not trusted here',
  vacant: 'has no node at the relay that its card names. Check that one runs',
  barred:
    'has only private or loopback addresses, outside the ranges accepted with its card. ' +
    'Add the card again with `--allow <range>`',
  'other-team': "refuses this team. It has not added this team's card, or has removed it",
  expired: "finds this node's invite expired, or has an expired one itself",
  version: 'runs a version of agent-reach with another wire protocol',
  shunned: 'answers only with a node that it has shut out itself',
  revoked: "knows that this node's invite is revoked",
  suspended: "knows that this node's agent is suspended",
  retired: "knows that the key behind this node's invite is retired"
}

/** Follows the partner's name. Nothing, unless the last attempt to meet it failed. */
export function faultOf({ lookout: { failure } }: Relation): string | undefined {
  return failure && (FAULTS[failure] ?? UNKNOWN_ADDRESS)
}

/** By the partner's own signed word, and only while that is known to be its latest. */
export function isDenied({ lookout, partner: { received } }: Relation, capability: string): boolean {
  const isCurrent = lookout.state === 'level' || (lookout.state === 'failed' && lookout.failure === 'other-team')
  return isCurrent && received !== undefined && !received.capabilities.has(unqualified(capability))
}

/** Nothing, where the reason is the same as for one of the team's own capabilities. */
export function explainAbsence(relation: Relation, capability: string): Failure | undefined {
  const { name, received } = relation.partner
  const fault = faultOf(relation)
  if (fault) {
    const code = relation.lookout.failure === 'other-team' ? 'DENIED' : 'UNREACHABLE'
    return refusal(code, `Cannot call "${capability}": the partner "${name}" ${fault}.`)
  }
  if (!isDenied(relation, capability)) return undefined
  const some = listUpTo(NAMES_SHOWN, [...received!.capabilities].toSorted().map(quote))
  const message = `The partner "${name}" has not granted ${quote(unqualified(capability))} to this team.`
  return refusal('DENIED', `${message} It has granted ${some || 'no capability'}.`, { final: true })
}

/** For a name with no slash that the team lacks. What a partner grants is known only once it has been met. */
export function hintAtPartners(relations: Relation[], capability: string): string[] {
  if (partnerIn(capability) !== undefined) return []
  const namesWhere = (test: (received: Granted | undefined) => boolean) =>
    listUpTo(
      NAMES_SHOWN,
      relations.flatMap(({ partner }) => (test(partner.received) ? `"${partner.name}/${capability}"` : [])).toSorted()
    )
  const granted = namesWhere((received) => received?.capabilities.has(capability) === true)
  if (granted) return [`A partner has granted it: call ${granted}.`]
  const possible = namesWhere((received) => received === undefined)
  return possible ? [`If it is a partner's, call ${possible}.`] : []
}

export function explainStranger(name: string, capability: string, wasRemoved: boolean): Failure {
  const advice = `Add its card with \`reach federate add ${name} <card>\`.`
  const fault = wasRemoved ? `the partner "${name}" has been removed` : `this team has no partner "${name}"`
  return refusal(wasRemoved ? 'DENIED' : 'NO_PROVIDER', `Cannot call "${capability}": ${fault}. ${advice}`)
}
