/** Who a peer is, as proven by its credential. */
export interface Principal {
  /** The peer ID of this instance. */
  readonly id: string
  /** The team's lasting id. */
  readonly team: string
  readonly agent: string
  readonly roles: readonly string[]
  /** The id of the invite that the instance joined with. */
  readonly invite: string
  /** When that invite ends, in milliseconds since 1970. */
  readonly expiresAt: number
}

export const OPERATOR_ROLE = 'operator'

export function isOperatorOf(caller: Principal, node: Principal): boolean {
  return caller.team === node.team && caller.roles.includes(OPERATOR_ROLE)
}

/** An operator, or an instance of the node's own agent. */
export function mayActFor(caller: Principal, node: Principal): boolean {
  return isOperatorOf(caller, node) || (caller.team === node.team && caller.agent === node.agent)
}
