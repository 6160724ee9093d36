/** What is asked of a peer once its credential is proved: that it is not shut out, and not an instance too many. */
import { z } from 'zod'
import type { Catalog } from '../discovery/catalog.ts'
import { opensForTeam } from '../federation/open-names.ts'
import { bytesSchema } from '../protocol/bytes-schema.ts'
import { unpack } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import { MINUTE } from '../protocol/limits.ts'
import { unqualified } from '../protocol/names.ts'
import type { Gate, Refusal } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import { instancesAllowed } from './invite-limits.ts'
import { agentTag, SUSPENDED } from './membership-records.ts'
import { hasNames, withOpen } from './sealed-names.ts'
import { readTeamRecord } from './team-record.ts'

/** Refused nodes redial for ever, and a stranger has any number of keys. Neither may flood a log. */
const REFUSALS_REPORTED = { count: 1000, perMs: MINUTE }
/** A connection may outlast its instance for a while, and must not keep the replacement out. */
const CONNECTED_PER_INSTANCE = 2

const pardonSchema = z.object({ pardon: bytesSchema })

/** Nothing but the end of the peer's own suspension comes in this way. */
function pardonIn(credential: Uint8Array, { team, agent }: Principal): Uint8Array | undefined {
  const bytes = pardonSchema.safeParse(unpack(credential)).data?.pardon
  const record = bytes && readTeamRecord(bytes)
  const isOwn = record?.kind === SUSPENDED.kind && record.name === agentTag(team, unqualified(agent))
  return isOwn && record.body === null ? bytes : undefined
}

/** The network is made from the gate, and the node from the network, so the node can only be asked for later. */
export function guardGate(inner: Gate, parts: () => { node: NodeContext; catalog: Catalog }): Gate {
  const reported = new Set<string>()
  let reportedSince = -Infinity

  function judge(peer: Principal, credential: Uint8Array): Refusal | undefined {
    const { node, catalog } = parts()
    const { roster, network, self } = node
    if (peer.id === self.principal.id) return undefined
    if (roster.barOn(peer) === 'suspended') {
      const pardon = pardonIn(credential, peer)
      if (pardon) roster.of(peer.team).take(pardon)
    }
    const bar = roster.barOn(peer)
    if (bar) return bar
    const known = catalog.get(peer.id)
    if (known?.listed && known.manifest.author.invite === peer.invite) return undefined
    const siblings = network
      .peers()
      .filter(({ id, team, invite }) => invite === peer.invite && team === peer.team && id !== peer.id)
    const isCrowded = new Set(siblings.map(({ id }) => id)).size >= CONNECTED_PER_INSTANCE * instancesAllowed(peer)
    return isCrowded || catalog.quota.isFull(peer) ? 'surplus' : undefined
  }

  function refuse(peer: string, reason: Refusal, principal?: Principal): Refusal {
    const { clock, events } = parts().node
    if (clock.now() - reportedSince >= REFUSALS_REPORTED.perMs) {
      reported.clear()
      reportedSince = clock.now()
    }
    const key = `${peer} ${reason}`
    if (reported.has(key) || reported.size >= REFUSALS_REPORTED.count) return reason
    reported.add(key)
    events.emit?.({ type: 'peer.refused', peer, reason, ...(principal && { principal }) })
    return reason
  }

  const sealed = () => withOpen(parts().node.membership.credential, () => false)

  function credentialFor({ team, limits }: Principal): Uint8Array {
    if (limits?.relayOnly) return sealed()
    const { membership, roster, self } = parts().node
    const { credential } = membership
    return team === self.principal.team ? credential : withOpen(credential, opensForTeam(roster.own, team))
  }

  return {
    get credential() {
      return sealed()
    },
    get credentialFor() {
      return hasNames(parts().node.self.credential) ? credentialFor : undefined
    },
    admit(peerId, credential) {
      const verdict = inner.admit(peerId, credential)
      if (typeof verdict === 'string') return refuse(peerId, verdict)
      const refusal = judge(verdict, credential)
      return refusal ? refuse(peerId, refusal, verdict) : verdict
    }
  }
}
