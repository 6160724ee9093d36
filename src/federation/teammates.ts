/** What a node asks its own team about a partner. */
import type { Caller } from '../delivery/calling/caller.ts'
import { KEEPER_TAG } from '../observe/outbox-actions.ts'
import { sample } from '../protocol/chance.ts'
import { SECOND } from '../protocol/limits.ts'
import type { PeerHint } from '../protocol/ports.ts'
import { openRecord } from '../trust/signed-records.ts'
import type { openCredential } from '../trust/credentials.ts'
import { contactsSchema } from './contacts.ts'
import type { Partner } from './partners.ts'
import { isEmpty, shareOf } from './share.ts'
import type { Exhibit } from './showcase.ts'

export const ASK_MANIFEST = 'reach.partners.manifest'
export const ASK_CONTACTS = 'reach.partners.contacts'

const TIMEOUT_MS = 2 * SECOND
const TEAMMATES_ASKED = 3

export class Teammates {
  private readonly caller: Caller
  private readonly closing: AbortSignal
  private readonly open: typeof openCredential

  constructor(caller: Caller, closing: AbortSignal, open: typeof openCredential) {
    this.caller = caller
    this.closing = closing
    this.open = open
  }

  /** Checked here, since the partner hangs up on a node that shows it a forgery. */
  async manifestOf(teammate: string, partner: Partner): Promise<Exhibit | undefined> {
    const bytes = await this.ask(teammate, ASK_MANIFEST, partner)
    const record = bytes instanceof Uint8Array ? openRecord(bytes, this.open, partner.id) : undefined
    const isSound = record?.author.id === teammate && record.author.team === this.caller.node.self.principal.team
    return isSound ? record : undefined
  }

  /** They are only hints: each is dialled within the partner's ranges, and must show the partner's credential. */
  async contactsOf(partner: Partner): Promise<PeerHint[]> {
    const { discovery, node } = this.caller
    const others = discovery.catalog.listed().filter(({ id }) => id !== node.self.principal.id)
    const inTouch = others.filter(
      ({ manifest: { body } }) => KEEPER_TAG in body.tags || !isEmpty(shareOf(body, partner))
    )
    const asked = new Set([inTouch, others].flatMap((among) => sample(node.random, among, TEAMMATES_ASKED)))
    const answers = await Promise.all(Array.from(asked, ({ id }) => this.ask(id, ASK_CONTACTS, partner)))
    return answers.flatMap((answer) => contactsSchema.safeParse(answer).data ?? [])
  }

  private ask(to: string, capability: string, { id: team }: Partner): Promise<unknown> {
    const options = { to, timeoutMs: TIMEOUT_MS, waitForProvider: false, signal: this.closing }
    return this.caller.call(capability, { team }, options).catch(() => undefined)
  }
}
