/** Errors and chains name the agents, capabilities and machines behind a granted capability. They stay in the team. */
import type { Hop } from '../protocol/envelopes.ts'
import type { Failure } from '../protocol/failure.ts'
import { partnerIn, qualify, unqualified } from '../protocol/names.ts'
import type { Partner } from './partners.ts'
import { OVER_QUOTA } from './quotas.ts'

export const NOT_GRANTED = 'The partner has not granted this to this team.'

/** What a node says of the request itself. */
const ABOUT_THE_REQUEST = new Set(['INVALID_INPUT', 'KEY_CONFLICT', 'DEADLINE', 'CANCELED', 'UNREACHABLE'])

const ABOUT_ITS_QUOTAS = new Set(Object.values(OVER_QUOTA).map(({ message }) => message))

/** Codes that a nested call or a crash leaves on a handler's error. With any other, the handler chose its words. */
const FROM_WITHIN =
  /^(?:HANDLER_FAILED|BUSY|LOOP|NO_PROVIDER|UNREACHABLE|INVALID_OUTPUT|INVALID_OPTION|TOO_LARGE|DEADLINE|CANCELED|CLOSED|KEY_CONFLICT|NO_ANSWER|STORE_\w+)$/

const SAID_INSTEAD = new Map([
  ['DENIED', NOT_GRANTED],
  ['BUSY', 'The partner is at one of its limits. Call more slowly.'],
  ['STORE_FULL', 'The partner has no room to store this now.'],
  ['NO_PROVIDER', "The partner's provider takes no such calls now."],
  ['LOOP', 'The chain of calls is too deep, or would wait for itself. Look for a cycle between the two teams.']
])

export function isPassedOn({ code, thrown, message }: Failure): boolean {
  return thrown ? !FROM_WITHIN.test(code) : ABOUT_THE_REQUEST.has(code) || ABOUT_ITS_QUOTAS.has(message)
}

/** Keeps what decides a retry. */
export function withheld(failed: Failure): Failure {
  const { code, outcome, final, retryAfterMs, thrown, keyFree, message, details } = failed
  const verdict = { code, outcome, final, retryAfterMs, thrown, keyFree }
  if (isPassedOn(failed)) return { ...verdict, message, details }
  const instead = thrown && code === 'NO_PROVIDER' ? undefined : SAID_INSTEAD.get(code)
  return { ...verdict, message: instead ?? 'It failed at the partner, which keeps the details. Give it the trace id.' }
}

const HIDDEN: Hop = ['', '…', '…', '']

/** A chain keeps its length, and the hops that the partner knows of, so that a cycle through both teams still shows. */
export function pathOutward(path: readonly Hop[], { granted, name }: Partner, to: string): Hop[] {
  return path.map(([peer, agent, capability, turn]) => {
    if (partnerIn(capability) === name) return [peer, unqualified(agent), unqualified(capability), turn]
    // A turn begins with the peer ID of the hop's caller.
    return granted.capabilities.has(capability) ? [peer, agent, capability, turn.startsWith(to) ? turn : ''] : HIDDEN
  })
}

export function pathInward(path: readonly Hop[], partner: Partner, isTeammate: (peer: string) => boolean): Hop[] {
  const theirs = (name: string, most: number) => qualify(partner.name, name).slice(0, most)
  return path.map((hop) => {
    const [peer, agent, capability, turn] = hop
    if (isTeammate(peer) && partner.granted.capabilities.has(capability)) return hop
    return [peer, theirs(agent, 64), theirs(capability, 256), turn]
  })
}
