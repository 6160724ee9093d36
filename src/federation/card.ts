/** A card is all that a team makes public: who it is, and where to meet it. */
import { base32 } from 'multiformats/bases/base32'
import { z } from 'zod'
import { pack, unpack } from '../protocol/codec.ts'
import { libraryError, type ReachError } from '../protocol/errors.ts'
import { SHORT_NAME } from '../protocol/names.ts'
import { withChecksum, withoutChecksum } from '../trust/checksum.ts'
import { openSeal, seal, sealedSchema, type Lineage, type TeamKey } from '../trust/team-key.ts'
import { addressesSchema } from './records.ts'

const contentSchema = z.object({ teamName: z.string().regex(SHORT_NAME), addresses: addressesSchema })

export type CardContent = z.infer<typeof contentSchema>
export type Card = CardContent & { team: string; lineage: Lineage }

/**
 * Letters and digits alone, which no mail or chat program takes for markup. Base 32 has no 0 or 1, so a card's ends can
 * be found in whatever text it was pasted with.
 */
const PREFIX = 'reachcard1'
const CARD = /reachcard1([a-z2-7]*)0/g
const MOST_CHARACTERS = 256 * 1024
const CUT_SHORT = 'is cut short or mistyped. Copy the whole of it again.'

export function issueCard(key: TeamKey, given: CardContent): string {
  const content = pack(contentSchema.parse(given))
  const body = pack([seal(key, 'card', content), content])
  return `${PREFIX}${base32.baseEncode(withChecksum(body))}0`
}

/** No message quotes the text, which may be an invite given by mistake. */
export function parseCard(text: string): Card {
  if (text.length > MOST_CHARACTERS) throw badCard(`is over the limit of ${MOST_CHARACTERS} characters.`)
  // Lines get wrapped, indented and quoted on their way.
  const compact = text.toLowerCase().replaceAll(/[^a-z\d]/g, '')
  const [found, ...others] = new Set(Array.from(compact.matchAll(CARD), ([, body]) => body!))
  if (others.length > 0) throw badCard('holds several cards. Give only the one to add.')
  if (found === undefined) throw badCard(faultOf(text, compact))
  const body = withoutChecksum(decode(found))
  if (!body) throw badCard(CUT_SHORT)
  try {
    const [given, content] = sealedSchema.parse(unpack(body))
    const lineage = openSeal(given, 'card', content)
    return { ...contentSchema.parse(unpack(content)), team: lineage[0]!, lineage }
  } catch {
    throw badCard('was not signed by its team.')
  }
}

function decode(found: string): Uint8Array {
  try {
    return base32.baseDecode(found)
  } catch {
    throw badCard(CUT_SHORT)
  }
}

function faultOf(text: string, compact: string): string {
  if (compact === '') return 'is empty.'
  if (/reach\d+_/.test(text)) return 'is an invite, which is a secret. Revoke it if it has left its team.'
  if (compact.includes(PREFIX)) return CUT_SHORT
  if (/reachcard\d/.test(compact)) return 'comes from a later version of agent-reach. Upgrade this one.'
  return `does not begin with "${PREFIX}".`
}

function badCard(fault: string): ReachError {
  return libraryError('INVALID_OPTION', `The card ${fault} The other team prints it with \`reach federate card\`.`)
}
