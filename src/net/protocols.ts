import { WIRE_VERSION } from '../protocol/limits.ts'
import type { Protocol } from '../protocol/ports.ts'

const idOf = (name: string) => `/agent-reach/${name}/${WIRE_VERSION}`

export const PROTOCOLS: Record<Protocol, string> = {
  link: idOf('link'),
  catalog: idOf('catalog'),
  partner: idOf('partner'),
  relay: idOf('relay')
}

/** The two halves of a circuit: from the dialler to the relay, and from the relay to the node that has reserved. */
export const HOP = idOf('hop')
export const STOP = idOf('stop')

export const RELAYING: readonly string[] = [PROTOCOLS.relay, HOP, STOP]
