import { isIP } from 'node:net'
import { multiaddr } from '@multiformats/multiaddr'
import { libraryError, quote } from '../protocol/errors.ts'
import { PEER_ID } from '../protocol/names.ts'

const HOST_AND_PORT = /^(?:\[(?<v6>[\w.:]+)\]|(?<host>[\w.-]+)):(?<port>\d+)$/
const TCP_MULTIADDR = /^\/(?<family>ip[46]|dns[46]?)\/(?<host>[\w.:-]+)\/tcp\/(?<port>\d+)(?:\/p2p\/(?<id>[^/]+))?$/

export type AddressUse = 'listen' | 'announce' | 'bootstrap'

/** Takes `host:port` or a TCP multiaddr, and gives the multiaddr. */
export function parseAddress(use: AddressUse, text: string): string {
  const refuse = (fault: string) => libraryError('INVALID_OPTION', `The ${use} address ${quote(text)} ${fault}.`)
  const trimmed = text.trim()
  const parts = (HOST_AND_PORT.exec(trimmed) ?? TCP_MULTIADDR.exec(trimmed))?.groups
  if (!parts) throw refuse('is not host:port, as in 127.0.0.1:4001, or a TCP multiaddr, as in /ip4/127.0.0.1/tcp/4001')

  const named = parts.v6 ?? parts.host ?? ''
  const host = named === 'localhost' && !parts.family ? '127.0.0.1' : named
  const family = parts.family ?? (isIP(host) ? `ip${isIP(host)}` : parts.v6 || /^[\d.]+$/.test(host) ? 'ip4' : 'dns')
  const port = Number(parts.port)
  const lowestPort = use === 'listen' ? 0 : 1
  if (family.startsWith('ip') && family !== `ip${isIP(host)}`) throw refuse('does not hold a valid IP address')
  if (port < lowestPort || port > 65_535) throw refuse(`needs a port from ${lowestPort} to 65535`)
  if (parts.id !== undefined && !PEER_ID.test(parts.id)) throw refuse('ends in something that is not a peer ID')
  if (use === 'listen' && family.startsWith('dns')) {
    throw refuse('needs an IP address of this machine, or 0.0.0.0 for all of them. Give a name as `announce`')
  }
  if (use !== 'listen' && (host === '0.0.0.0' || host === '::')) {
    throw refuse("cannot be dialled. Give the machine's name or one of its own addresses")
  }
  // A seed is a place, and any member found there will do, so its peer ID is dropped.
  return multiaddr(`/${family}/${host}/tcp/${port}`).toString()
}

export function isLoopback(address: string): boolean {
  return /^\/(?:ip4\/127\.[\d.]+|ip6\/::1|dns[46]?\/localhost)\//.test(address)
}

/** Loopback alone, unless a bootstrap peer is elsewhere: its team must be able to dial back. */
export function defaultListen(bootstrap: readonly string[]): string[] {
  const elsewhere = bootstrap.filter((address) => !isLoopback(address))
  if (elsewhere.length === 0) return ['/ip4/127.0.0.1/tcp/0']
  const needsIPv6 = elsewhere.some((address) => /^\/(?:ip6|dns6)\//.test(address))
  return needsIPv6 ? ['/ip4/0.0.0.0/tcp/0', '/ip6/::/tcp/0'] : ['/ip4/0.0.0.0/tcp/0']
}

export function isTcpAddress(address: string): boolean {
  return TCP_MULTIADDR.test(address)
}

export function withoutPeerId(address: string): string {
  return address.replace(/\/p2p\/[^/]+$/, '')
}
