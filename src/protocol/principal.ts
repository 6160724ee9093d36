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
  /** Orders the invite among the revocations of its agent's name. */
  readonly serial: number
  /** The hashes of the team's keys, from its first to the one that signed the invite. */
  readonly lineage: readonly string[]
  readonly limits?: InviteLimits | undefined
}

/** Each list has names, in which a last `*` stands for any ending. A list that is left out allows everything. */
export interface InviteLimits {
  /** The capabilities that it may provide, and the events that it may publish. */
  readonly provide?: readonly string[] | undefined
  /** The capabilities that it may call, and the events that it may subscribe to. */
  readonly call?: readonly string[] | undefined
  readonly instances?: number | undefined
  /** It may carry circuits, and reaches no other protocol. */
  readonly relayOnly?: boolean | undefined
}

export const OPERATOR_ROLE = 'operator'

export function isOperatorOf(caller: Principal, node: Principal): boolean {
  return caller.team === node.team && caller.roles.includes(OPERATOR_ROLE)
}

/** An operator, or an instance of the node's own agent. */
export function mayActFor(caller: Principal, node: Principal): boolean {
  return isOperatorOf(caller, node) || (caller.team === node.team && caller.agent === node.agent)
}
