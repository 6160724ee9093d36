import type { Connection, Libp2p } from '@libp2p/interface'
import { peerIdFromString } from '@libp2p/peer-id'
import { multiaddr } from '@multiformats/multiaddr'
import { messageOf } from '../protocol/errors.ts'
import { BARS, DialError, type DialFailure, type Target } from '../protocol/ports.ts'
import { isLoopback, isTcpAddress, withoutPeerId } from './addresses.ts'
import { refusalIn } from './membership.ts'

export const DIAL_TIMEOUT_MS = 6000
/** libp2p tries addresses one by one, so a silent one would use up the whole dial. */
const NEXT_ADDRESS_AFTER_MS = 250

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
  'silent',
  'self',
  'absent'
]

export class Dialler {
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
    const dialling = this.underWay.get(key) ?? this.race(target).finally(() => this.underWay.delete(key))
    this.underWay.set(key, dialling)
    return dialling
  }

  private async race({ id, addresses }: Target): Promise<Connection> {
    const ordered = addresses
      .filter(isTcpAddress)
      .toSorted((a, b) => Number(isLoopback(a)) - Number(isLoopback(b)))
      .map((address) => (id ? `${withoutPeerId(address)}/p2p/${id}` : address))
    const losers = new AbortController()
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
    try {
      return await Promise.any(attempts)
    } catch (error) {
      const failures: DialError[] = (error as AggregateError).errors
      const rank = ({ reason }: DialError) => MOST_TELLING_FIRST.indexOf(reason)
      throw failures.toSorted((a, b) => rank(a) - rank(b))[0] ?? new DialError('absent')
    }
  }

  private async dialOne(address: string, lost: AbortSignal): Promise<Connection> {
    const attempt = new AbortController()
    const abort = () => attempt.abort()
    const timer = setTimeout(abort, DIAL_TIMEOUT_MS)
    lost.addEventListener('abort', abort)
    try {
      return await this.libp2p.dial(multiaddr(address), { signal: attempt.signal, force: true })
    } catch (cause) {
      throw new DialError(attempt.signal.aborted ? 'silent' : reasonFor(cause), { cause })
    } finally {
      clearTimeout(timer)
      lost.removeEventListener('abort', abort)
    }
  }
}

function reasonFor(error: unknown): DialFailure {
  // A name with several IP addresses fails with no message, only a code.
  const text = `${messageOf(error)} ${(error as NodeJS.ErrnoException).code}`
  return refusalIn(error) ?? (text.includes('dial self') ? 'self' : INCONCLUSIVE.test(text) ? 'silent' : 'absent')
}
