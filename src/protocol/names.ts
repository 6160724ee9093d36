import { libraryError, quote } from './errors.ts'

const RULE = 'letters, digits, ".", "_" and "-", beginning with a letter or a digit'
export const CAPABILITY_NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]{0,127}$/u
/** Agents, teams and roles. */
export const SHORT_NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]{0,63}$/u
export const PEER_ID = /^12D3KooW[1-9A-HJ-NP-Za-km-z]{44}$/

/** Any member may fetch a large schema by its hash. No user can provide or call this name. */
export const SCHEMA_CAPABILITY = '_schema'

export function isOperatorCapability(name: string): boolean {
  return name.startsWith('reach.')
}

/** Every node has these, and no manifest lists them. */
export function isBuiltIn(name: string): boolean {
  return name === SCHEMA_CAPABILITY || isOperatorCapability(name)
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
