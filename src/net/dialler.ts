import type { Connection, Libp2p } from '@libp2p/interface'
import { peerIdFromString } from '@libp2p/peer-id'
import { multiaddr } from '@multiformats/multiaddr'
import { within } from '../protocol/chores.ts'
import { messageOf } from '../protocol/errors.ts'
import { BARS, CIRCUIT_LIMITS, DialError, type DialFailure, type Target } from '../protocol/ports.ts'
import { systemClock } from '../system.ts'
import { circuitOf, isDirect, isLoopback, withoutPeerId } from './addresses.ts'
import { directConnection, isCircuit } from './circuits.ts'
import { refusalIn } from './membership.ts'

export const DIAL_TIMEOUT_MS = 6000
/** libp2p tries addresses one by one, so a silent one would use up the whole dial. */
const NEXT_ADDRESS_AFTER_MS = 250
/** Direct addresses have this long to themselves, unless they fail sooner. */
const RELAY_AFTER_MS = 400
/** What a relay says of this node's own credential, any peer would say. Its other faults say nothing of the peer. */
const OWN_FAULTS: readonly DialFailure[] = ['expired', ...BARS]

/** Faults that say nothing about whether the peer is alive. */
const INCONCLUSIVE = /EHOSTUNREACH|ENETUNREACH|EHOSTDOWN|ENETDOWN|ETIMEDOUT|EMFILE|ENFILE|EAI_AGAIN|queue is full/
const MOST_TELLING_FIRST: DialFailure[] = [
  'twin',
  'other-team',
  'expired',
  ...BARS,
  'surplus',
  'shunned',
  'version',
  'invalid',
  'certificate',
  ...CIRCUIT_LIMITS,
  'silent',
  'self',
  'vacant',
  'absent'
]

export class Dialler {
  /** For a circuit, the direct addresses that were tried too. */
  readonly passedOver = new WeakMap<Connection, string[]>()
  private readonly libp2p: Libp2p
  private readonly underWay = new Map<string, Promise<Connection>>()

  constructor(libp2p: Libp2p) {
    this.libp2p = libp2p
  }

  /** The newest, since a connection is only ever added when the older ones are in doubt. */
  existing(id: string): Connection | undefined {
    return this.libp2p.getConnections(peerIdFromString(id)).findLast(({ status }) => status === 'open')
  }

  dial(target: Target): Promise<Connection> {
    const key = [target.id, ...target.addresses].join(' ')
    const dialling = this.underWay.get(key) ?? this.choosePath(target).finally(() => this.underWay.delete(key))
    this.underWay.set(key, dialling)
    return dialling
  }

  private async choosePath({ id, addresses }: Target): Promise<Connection> {
    const ordered = addresses
      .toSorted((a, b) => Number(isLoopback(a)) - Number(isLoopback(b)))
      .map((address) => (id ? `${withoutPeerId(address)}/p2p/${id}` : address))
    const [direct, relayed] = [ordered.filter(isDirect), ordered.filter(circuitOf)]
    // Of its own, so that it goes on even if a circuit comes first, and may then replace it.
    const directly = this.race(direct, new AbortController())
    if (relayed.length === 0) return directly
    const early = await within(
      systemClock,
      RELAY_AFTER_MS,
      directly.catch(() => undefined)
    )
    if (early) return early
    const circuits = new AbortController()
    directly.then(() => circuits.abort()).catch(() => {})
    const connection = await firstOf([directly, this.race(this.onePerKnownRelay(relayed), circuits)])
    if (isCircuit(connection)) this.passedOver.set(connection, direct)
    return connection
  }

  /** A relay's other addresses add nothing once there is a connection to it. */
  private onePerKnownRelay(addresses: string[]): string[] {
    const keyOf = (address: string) => {
      const { relay, id } = circuitOf(address)!
      return directConnection(this.libp2p, relay) ? `${relay} ${id}` : address
    }
    return [...new Map(addresses.map((address) => [keyOf(address), address])).values()]
  }

  private async reachRelay({ relay, place }: { relay: string; place: string }): Promise<void> {
    if (relay === this.libp2p.peerId.toString() || directConnection(this.libp2p, relay)) return
    await this.dial({ id: relay, addresses: [place] }).catch((cause: DialError) => {
      throw OWN_FAULTS.includes(cause.reason) ? cause : new DialError('silent', { cause })
    })
  }

  private async race(ordered: string[], losers: AbortController): Promise<Connection> {
    const attempts: Array<Promise<Connection>> = []
    for (const address of ordered) {
      if (losers.signal.aborted) break
      const attempt = this.dialOne(address, losers.signal)
      attempts.push(attempt)
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, NEXT_ADDRESS_AFTER_MS)
        void attempt
          .then(() => losers.abort())
          .catch(() => {})
          .finally(() => resolve(clearTimeout(timer)))
      })
    }
    return firstOf(attempts)
  }

  private async dialOne(address: string, lost: AbortSignal): Promise<Connection> {
    const attempt = new AbortController()
    const abort = () => attempt.abort()
    const timer = setTimeout(abort, DIAL_TIMEOUT_MS)
    lost.addEventListener('abort', abort)
    try {
      const circuit = circuitOf(address)
      if (circuit) await this.reachRelay(circuit)
      return await this.libp2p.dial(multiaddr(address), { signal: attempt.signal, force: true })
    } catch (cause) {
      throw new DialError(attempt.signal.aborted ? 'silent' : reasonFor(cause), { cause })
    } finally {
      clearTimeout(timer)
      lost.removeEventListener('abort', abort)
    }
  }
}

async function firstOf(attempts: Array<Promise<Connection>>): Promise<Connection> {
  try {
    return await Promise.any(attempts)
  } catch (error) {
    const failures: DialError[] = (error as AggregateError).errors
    const rank = ({ reason }: DialError) => MOST_TELLING_FIRST.indexOf(reason)
    throw failures.toSorted((a, b) => rank(a) - rank(b))[0] ?? new DialError('absent')
  }
}

function reasonFor(error: unknown): DialFailure {
  if (error instanceof DialError) return error.reason
  // A name with several IP addresses fails with no message, only a code.
  const text = `${messageOf(error)} ${(error as NodeJS.ErrnoException).code}`
  return refusalIn(error) ?? (text.includes('dial self') ? 'self' : INCONCLUSIVE.test(text) ? 'silent' : 'absent')
}
