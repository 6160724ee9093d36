/** The providers that match one want. It lasts until the catalog's word on that capability changes. */
import { Field } from './field.ts'
import { filterAgainst } from './filters.ts'
import type { Route } from './route.ts'
import { bidsOf } from './scoring.ts'
import { VersionSplit } from './version-split.ts'
import { takesWork, type Want } from './want.ts'

export class Pool {
  /** With those that take no work now, since they may hold a key. */
  readonly routes: readonly Route[]
  /** Those that take work. A holder is asked all the same: it has the answer, or says that the key is free. */
  readonly field: Field
  readonly split: VersionSplit | undefined

  constructor(listed: readonly Route[], want: Want, zone: string | undefined) {
    const { holder, criteria } = want
    this.routes = listed.filter((route) => (holder ?? route.peer) === route.peer && !filterAgainst(route, want))
    const available = this.routes.filter((route) => holder !== undefined || takesWork(route, want))
    this.field = new Field(bidsOf(available, criteria?.options.prefer, zone))
    this.split = VersionSplit.among(this.field.bids)
  }
}
