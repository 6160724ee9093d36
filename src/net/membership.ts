/** The membership check, run after Noise and before the muxer exists, so a stranger reaches no protocol at all. */
import { randomUUID } from 'node:crypto'
import { serviceCapabilities } from '@libp2p/interface'
import type { ConnectionEncrypter, MessageStream, SecureConnectionOptions, SecuredConnection } from '@libp2p/interface'
import { noise, type NoiseComponents } from '@libp2p/noise'
import { lpStream } from '@libp2p/utils'
import { z } from 'zod'
import { bytesSchema } from '../protocol/bytes-schema.ts'
import { pack, unpack } from '../protocol/codec.ts'
import { messageOf } from '../protocol/errors.ts'
import { WIRE_VERSION } from '../protocol/limits.ts'
import { asShunning, REFUSALS, type Gate, type Refusal } from '../protocol/ports.ts'
import type { Principal } from '../protocol/principal.ts'
import { decryptWhole, encryptAtOnce, exchangeKeysUndecoded, readWithoutThrowing, writeWhole } from './fast-path.ts'

const MAX_GREETING_BYTES = 32 * 1024
const refusalSchema = z.enum(REFUSALS)
const greetingSchema = z.object({
  version: z.int(),
  credential: bytesSchema.optional(),
  /** Tells a node that has dialled itself from one that has dialled a copy of itself. */
  instance: z.string().optional(),
  /** The dialler will show its credential again, with more in it, once it has seen the other's. */
  hasMore: z.boolean().optional(),
  refusal: z.string().optional(),
  relays: z.boolean().optional()
})

/** libp2p passes on only the message of an encrypter's error. */
const REFUSED = 'membership refused: '

export function refusalIn(error: unknown): Refusal | undefined {
  return refusalSchema.safeParse(messageOf(error).split(REFUSED)[1]).data
}

/** Keyed by the very object that becomes the connection's `remotePeer`, so each connection has its own. */
export type Principals = WeakMap<object, Principal>

/** The peers that said in their greeting that they relay, keyed as `Principals` are. */
export const relayingPeers = new WeakSet<object>()

export function membersOnlyNoise(gate: Gate, principals: Principals, relays: boolean) {
  const instance = randomUUID()
  let ownId: string

  function judge(peerId: string, greeting: z.infer<typeof greetingSchema>, isDialler: boolean): Principal | Refusal {
    const { version, credential, refusal, instance: theirs } = greeting
    if (version !== WIRE_VERSION) return 'version'
    if (credential && peerId === ownId && theirs !== instance) return 'twin'
    if (isDialler && !credential) return refusalSchema.catch('invalid').parse(refusal)
    const verdict = gate.admit(peerId, credential ?? new Uint8Array())
    return isDialler && typeof verdict === 'string' ? asShunning(verdict) : verdict
  }

  /** The dialler speaks first, so a stranger learns nothing but the reason for its refusal. */
  async function greet(
    secured: SecuredConnection,
    isDialler: boolean,
    signal?: AbortSignal
  ): Promise<SecuredConnection> {
    const stream = lpStream(secured.connection, { maxDataLength: MAX_GREETING_BYTES })
    const say = (greeting: object) => stream.write(pack({ version: WIRE_VERSION, ...greeting }), { signal })
    const hear = async () => greetingSchema.parse(unpack((await stream.read({ signal })).subarray()))
    const { credential, credentialFor } = gate
    const peerId = secured.remotePeer.toString()
    if (isDialler) await say({ credential, instance, ...(credentialFor && { hasMore: true }) })
    const greeting = await hear()
    let verdict = judge(peerId, greeting, isDialler)
    if (typeof verdict === 'string') {
      if (!isDialler) {
        await say({ refusal: verdict })
        // Resetting the socket now could discard the reason, so let the dialler hang up first.
        await stream.read({ signal: AbortSignal.timeout(1000) }).catch(() => {})
      }
      throw new Error(REFUSED + verdict)
    }
    if (!isDialler || credentialFor) await say({ credential: credentialFor?.(verdict) ?? credential, instance, relays })
    if (greeting.relays) relayingPeers.add(secured.remotePeer)
    if (!isDialler && greeting.hasMore) {
      const { team, invite } = verdict
      verdict = judge(peerId, await hear(), isDialler)
      // What was shown to it was chosen by its first credential.
      if (typeof verdict === 'string' || verdict.team !== team || verdict.invite !== invite)
        throw new Error(`${REFUSED}invalid`)
    }
    principals.set(secured.remotePeer, verdict)
    return { ...secured, connection: stream.unwrap() }
  }

  return (components: NoiseComponents): ConnectionEncrypter & { [serviceCapabilities]: string[] } => {
    const inner = noise()(components)
    exchangeKeysUndecoded(inner)
    ownId = components.peerId.toString()
    const secure =
      (side: 'secureOutbound' | 'secureInbound') => async (raw: MessageStream, options?: SecureConnectionOptions) => {
        writeWhole(raw)
        const secured = await inner[side](raw, options)
        readWithoutThrowing(secured.connection)
        encryptAtOnce(secured.connection, raw)
        decryptWhole(secured.connection, raw)
        return greet(secured, side === 'secureOutbound', options?.signal)
      }
    return {
      protocol: '/agent-reach/noise',
      [serviceCapabilities]: ['@libp2p/connection-encryption'],
      secureOutbound: secure('secureOutbound'),
      secureInbound: secure('secureInbound')
    }
  }
}
