import { libraryError, quote } from './errors.ts'

const RULE = 'letters, digits, ".", "_" and "-", beginning with a letter or a digit'
export const CAPABILITY_NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]{0,127}$/u
/** Agents, teams and roles. */
export const SHORT_NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]{0,63}$/u
export const PEER_ID = /^12D3KooW[1-9A-HJ-NP-Za-km-z]{44}$/

/** A partner's capability, event, agent or role, under the name that this team has given the partner. */
export function qualify(partner: string, name: string): string {
  return `${partner}/${name}`
}

/** Nothing, for a name of this team's own. */
export function partnerIn(name: string): string | undefined {
  const slash = name.indexOf('/')
  return slash > 0 && !name.startsWith('_') ? name.slice(0, slash) : undefined
}

/** As the team that owns the name knows it. */
export function unqualified(name: string): string {
  return name.slice(name.indexOf('/') + 1)
}

/** Whether it is "partner/name", with a name that fits the pattern. */
export function isQualified(pattern: RegExp, name: string): boolean {
  return SHORT_NAME.test(partnerIn(name) ?? '') && pattern.test(unqualified(name))
}

/** A last `*` stands for any ending. */
export function fitsPattern(pattern: string, name: string): boolean {
  return pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : pattern === name
}

/** Any member may fetch a large schema by its hash. No user can provide or call this name. */
export const SCHEMA_CAPABILITY = '_schema'

export function isOperatorCapability(name: string): boolean {
  return name.startsWith('reach.')
}

/** What an entry in a manifest's `events` says. Its name is one that no user can provide or call. */
export interface EventRole {
  role: 'publishes' | 'subscribes' | 'shares'
  event: string
  /** The group that shares the event, or what tells a lone subscription from all others. */
  label: string
}

const EVENT_ENTRY = /^_(publishes|subscribes|shares)\/((?:[^/]+\/)?[^/]+)\/([^/]*)$/

export function eventEntryName({ role, event, label }: EventRole): string {
  return `_${role}/${event}/${label}`
}

export function eventRoleOf(name: string): EventRole | undefined {
  const [, role, event = '', label = ''] = EVENT_ENTRY.exec(name) ?? []
  const isEvent = CAPABILITY_NAME.test(event) || isQualified(CAPABILITY_NAME, event)
  const isSound = isEvent && (role === 'publishes' ? label === '' : SHORT_NAME.test(label))
  return isSound ? { role: role as EventRole['role'], event, label } : undefined
}

export function isEventEntry(name: string): boolean {
  return EVENT_ENTRY.test(name)
}

/** The library's own names, which are not among a manifest's `offers` and not in the DHT. */
export function isBuiltIn(name: string): boolean {
  return name === SCHEMA_CAPABILITY || isOperatorCapability(name) || isEventEntry(name)
}

export function checkEventName(name: unknown): asserts name is string {
  if (typeof name === 'string' && CAPABILITY_NAME.test(name) && name.length <= 128 && !isBuiltIn(name)) return
  throw libraryError(
    'INVALID_OPTION',
    `${quote(name)} is not an event name. Use up to 128 ${RULE}, as in "invoice.paid", and not with "reach.".`
  )
}

/** A partner's event can be subscribed to, and not published. With a group, its entry's name must fit a frame. */
export function checkSubscribedName(name: unknown): asserts name is string {
  const isPartners = typeof name === 'string' && name.length <= 176 && isQualified(CAPABILITY_NAME, name)
  checkEventName(isPartners ? unqualified(name) : name)
}

/** A partner's capability can be called, and not provided. */
export function checkCalledName(name: unknown): asserts name is string {
  if (typeof name === 'string' && (CAPABILITY_NAME.test(name) || isQualified(CAPABILITY_NAME, name))) return
  checkCapabilityName(name)
}

export function checkCapabilityName(name: unknown): asserts name is string {
  if (typeof name === 'string' && CAPABILITY_NAME.test(name)) return
  throw libraryError(
    'INVALID_OPTION',
    `${quote(name)} is not a capability name. Use up to 128 ${RULE}, as in "invoice.verify".`
  )
}

export function checkShortName(kind: 'agent' | 'team' | 'role', name: unknown): asserts name is string {
  if (typeof name === 'string' && SHORT_NAME.test(name)) return
  throw libraryError('INVALID_OPTION', `${quote(name)} is not a valid ${kind} name. Use up to 64 ${RULE}.`)
}
