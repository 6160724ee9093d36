/** What changes in a frame that goes to a partner, or comes from one. */
import type { WireListener } from '../delivery/wire.ts'
import type { NodeContext } from '../protocol/context.ts'
import { ANSWER, RELEASE, REPLY, REQUEST, type AnswerFrame, type Reply } from '../protocol/envelopes.ts'
import { refusal } from '../protocol/failure.ts'
import { eventEntryName, isEventEntry, partnerIn, qualify, SCHEMA_CAPABILITY, unqualified } from '../protocol/names.ts'
import type { Principal } from '../protocol/principal.ts'
import type { TokenBucket } from '../protocol/token-bucket.ts'
import type { Crossing } from './border-wire.ts'
import type { OwnManifest } from './own-manifest.ts'
import type { PartnerNodes } from './partner-nodes.ts'
import type { Partner } from './partners.ts'
import { isPassedOn, pathInward, pathOutward, withheld } from './withhold.ts'

export interface CrossingHost {
  node: NodeContext
  partner: Partner
  nodes: PartnerNodes
  own: OwnManifest
  keyLookups: TokenBucket
  isTeammate: (peer: string) => boolean
  refuse(caller: Principal, reason: 'forged'): void
}

function censored<Ending extends AnswerFrame | Reply>(host: CrossingHost, peer: Principal, frame: Ending): Ending {
  const { body } = frame
  if (body instanceof Uint8Array) return frame
  if (!isPassedOn(body) && body.outcome !== 'not-run') {
    const { code, message } = body
    host.node.events.emit?.({ type: 'partner.withheld', partner: host.partner.name, peer: peer.id, code, message })
  }
  return { ...frame, body: withheld(body) }
}

/** For this node's calls to a partner's node. */
export function callingCrossing(host: CrossingHost, peer: Principal, listener: WireListener): Crossing {
  const nameThere = (name: string) => {
    if (partnerIn(name) === host.partner.name) return unqualified(name)
    return name === SCHEMA_CAPABILITY ? name : host.nodes.subscriptionsOf(peer.id)?.get(name)
  }
  return {
    outward(frame) {
      if (frame.kind === REPLY) return censored(host, peer, frame)
      if (frame.kind !== REQUEST && frame.kind !== 'watch') return frame
      const capability = nameThere(frame.capability)
      if (frame.kind === 'watch') return capability === undefined ? undefined : { ...frame, capability }
      if (capability !== undefined)
        return { ...frame, capability, path: frame.path && pathOutward(frame.path, host.partner, peer.id) }
      // Routing gives a partner nothing else, but a grant may just have ended, or a peer ID have changed teams.
      const body = refusal('NO_PROVIDER', `"${peer.agent}" is a partner's, and takes no such call.`, { keyFree: true })
      host.node.clock.soon(() => listener.frame({ kind: ANSWER, id: frame.id, body, load: 0 }))
      return undefined
    },
    inward(frame) {
      if (frame.kind === 'vacant') return { ...frame, capability: qualify(host.partner.name, frame.capability) }
      if (frame.kind !== 'manifest') return frame
      if (host.nodes.learn(peer.id, frame.record) === 'forged') host.refuse(peer, 'forged')
      return undefined
    }
  }
}

/** For a partner's calls to this node. Whether one is granted is for admission to say. */
export function providingCrossing(host: CrossingHost, peer: Principal): Crossing {
  let sent: Uint8Array | undefined
  // Each reads the disk. A question that is dropped is asked again, and a record that is not released expires.
  const mayLookUp = () => host.keyLookups.take(host.node.clock.now())
  const nameHere = (name: string) => {
    if (!isEventEntry(name)) return name
    // The partner must not be able to try out the names of groups.
    const none = eventEntryName({ role: 'subscribes', event: qualify(host.partner.name, 'none'), label: 'none' })
    return host.own.share(host.partner).subscriptions.get(name) ?? none
  }
  return {
    outward(frame) {
      if (frame.kind === ANSWER) return censored(host, peer, frame)
      if (frame.kind === 'vacant') return host.partner.granted.capabilities.has(frame.capability) ? frame : undefined
      if (frame.kind !== 'manifest') return frame
      const record = host.own.bytes(host.partner)
      if (!record || record === sent) return undefined
      sent = record
      return { kind: 'manifest', record, leaseMs: 0 }
    },
    inward(frame) {
      if (frame.kind === 'watch') return host.partner.granted.capabilities.has(frame.capability) ? frame : undefined
      if (frame.kind === 'ask-key') return mayLookUp() ? frame : undefined
      if (frame.kind === RELEASE) return { ...frame, keys: frame.keys.filter(mayLookUp) }
      if (frame.kind !== REQUEST) return frame
      const path = frame.path && pathInward(frame.path, host.partner, host.isTeammate)
      return { ...frame, capability: nameHere(frame.capability), path }
    }
  }
}
