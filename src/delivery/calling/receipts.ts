/** What a provider may forget: answers that have come, and tasks whose outcome is on this node's disk. */
import type { Chores } from '../../protocol/chores.ts'
import { CONFIRM, RELEASE } from '../../protocol/envelopes.ts'
import type { Wire } from '../wire.ts'

/** They ride on the next request, if one comes by then. */
const SEND_WITHIN_MS = 10

export class Receipts {
  private readonly chores: Chores
  private readonly wire: () => Wire | undefined
  private confirmed: number[] = []
  private released: string[] = []
  private isDue = false

  constructor(chores: Chores, wire: Receipts['wire']) {
    this.chores = chores
    this.wire = wire
  }

  confirm(id: number): void {
    this.confirmed.push(id)
    this.sendSoon()
  }

  release(key: string): void {
    this.released.push(key)
    this.sendSoon()
  }

  flush(how: 'send' | 'append'): void {
    if (this.confirmed.length > 0) this.wire()?.[how]({ kind: CONFIRM, ids: this.confirmed.splice(0) })
    if (this.released.length > 0) this.wire()?.[how]({ kind: RELEASE, keys: this.released.splice(0) })
  }

  clear(): void {
    this.confirmed = []
    this.released = []
  }

  private sendSoon(): void {
    if (this.isDue) return
    this.isDue = true
    this.chores.after(SEND_WITHIN_MS, () => {
      this.isDue = false
      this.flush('send')
    })
  }
}
