/** This node's manifest for one partner. It is signed anew only when what it shows changes, so it hints at nothing else. */
import type { Catalog } from '../discovery/catalog.ts'
import { digestOf, pack } from '../protocol/codec.ts'
import type { NodeContext } from '../protocol/context.ts'
import type { Manifest } from '../protocol/records.ts'
import { withOpen } from '../trust/sealed-names.ts'
import { signRecord } from '../trust/signed-records.ts'
import { opensFor } from './open-names.ts'
import type { Partner } from './partners.ts'
import { manifestFor, shareOf, type Share } from './share.ts'

export class OwnManifest {
  private readonly node: NodeContext
  private readonly catalog: Catalog
  private made: { from: Manifest; partner: Partner; share: Share } | undefined
  private signed: { share: Share; digest: string; sequence: number; bytes: Uint8Array } | undefined

  constructor(node: NodeContext, catalog: Catalog) {
    this.node = node
    this.catalog = catalog
  }

  share(partner: Partner): Share {
    const from = this.catalog.get(this.node.self.principal.id)?.manifest.body
    if (!from) return { offers: [], events: [], subscriptions: new Map() }
    if (this.made?.from !== from || this.made.partner !== partner)
      this.made = { from, partner, share: shareOf(from, partner) }
    return this.made.share
  }

  credential(partner: Partner): Uint8Array {
    return withOpen(this.node.self.credential, opensFor(partner))
  }

  /**
   * It takes the number of the team's manifest, which is stored and only rises. So when a grant changes what is shown,
   * there is nothing until that has been published again.
   */
  bytes(partner: Partner): Uint8Array | undefined {
    const share = this.share(partner)
    if (!this.made || this.signed?.share === share) return this.signed?.bytes
    const { from } = this.made
    const self = { ...this.node.self, credential: this.credential(partner) }
    const body = manifestFor(from, share)
    // A node that has stepped past a later record of its own must do so for the partner too.
    const digest = digestOf(pack([{ ...body, sequence: 0 }, self.credential, from.supersedes?.incarnation]))
    if (this.signed?.digest === digest) this.signed.share = share
    else if (this.signed?.sequence === body.sequence) return undefined
    else this.signed = { share, digest, sequence: body.sequence, bytes: signRecord(self, body, partner.id).bytes }
    return this.signed.bytes
  }
}
