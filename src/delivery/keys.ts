/** Keys as they travel: a digest, with a letter for whose it is. */
import { digestOf } from '../protocol/codec.ts'
import { plainTaskKey } from '../protocol/envelopes.ts'
import { refusal, type Failure } from '../protocol/failure.ts'
import { unqualified } from '../protocol/names.ts'
import type { Principal } from '../protocol/principal.ts'

/**
 * A user's key belongs to the calling agent and the capability. The name comes apart, so that a provider can tell the
 * same key under an alias. JSON keeps odd strings apart.
 */
export function agentKey(capability: string, key: string): string {
  return `a-${digestOf(JSON.stringify(key))}${keySuffix(capability)}`
}

export function keySuffix(capability: string): string {
  return `.${digestOf(capability).slice(0, 24)}`
}

/** What a key has in common under all of a capability's names. */
export function keyStem(key: string): string {
  const end = key.indexOf('.')
  return end < 0 ? key : key.slice(0, end)
}

/** A derived key belongs to the parent's work, which may run again at another agent. */
export function derivedKey(lineage: string): string {
  return `d-${lineage}`
}

/** A task with no key of the user's has one of its own, which lasts only until its sender has the outcome. */
export function taskKey(id: string, replays: number): string {
  return plainTaskKey(replays === 0 ? id : digestOf(`${id}/${replays}`))
}

export function isTaskKey(key: string | undefined): boolean {
  return key?.startsWith('t-') === true
}

export function keyConflict(capability: string): Failure {
  return refusal('KEY_CONFLICT', `This key was used for "${capability}" with other input. Give new work a new key.`)
}

/** Without this team's name for a partner, which may change while the key lasts. */
export function keyPath({ team, agent }: Principal, key: string): string {
  return `${team}/${key.startsWith('d-') ? '' : unqualified(agent)}/${key}`
}
