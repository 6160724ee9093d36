import { isIP } from 'node:net'
import { multiaddr } from '@multiformats/multiaddr'
import { libraryError, quote } from '../protocol/errors.ts'
import { limits } from '../protocol/limits.ts'
import { PEER_ID } from '../protocol/names.ts'
import type { PeerHint } from '../protocol/ports.ts'

const HOST_AND_PORT =
  /^(?:(?<scheme>wss?):\/\/)?(?:\[(?<v6>[\w.:]+)\]|(?<host>[\w.-]+))(?::(?<port>\d+))?(?<slash>\/)?$/
const DIRECT =
  /^\/(?<family>ip[46]|dns[46]?)\/(?<host>[\w.:-]+)\/tcp\/(?<port>\d+)(?<web>(?<tls>\/tls(?:\/sni\/(?<sni>[\w.-]+))?)?\/ws)?(?:\/p2p\/(?<id>[^/]+))?$/
const CIRCUIT = /^(?<place>.+)\/p2p\/(?<relay>\w+)\/p2p-circuit(?:\/p2p\/(?<id>\w+))?$/
const SCHEMES: Record<string, { port: string; web: string }> = {
  ws: { port: '80', web: '/ws' },
  wss: { port: '443', web: '/tls/ws' }
}

export type AddressUse = 'listen' | 'announce' | 'bootstrap' | 'via'

function partsOf(text: string): Partial<Record<string, string>> | undefined {
  const parts = HOST_AND_PORT.exec(text)?.groups
  if (!parts) return DIRECT.exec(text.replace(/\/wss(?=\/|$)/, '/tls/ws'))?.groups
  const scheme = SCHEMES[parts.scheme ?? '']
  if (scheme) return { ...parts, port: parts.port ?? scheme.port, web: scheme.web }
  return parts.port && !parts.slash ? parts : undefined
}

/** Takes `host:port`, a `ws://` or `wss://` URL or a multiaddr, and gives the multiaddr. */
export function parseAddress(use: AddressUse, text: string): string {
  const refuse = (fault: string) => libraryError('INVALID_OPTION', `The ${use} address ${quote(text)} ${fault}.`)
  const trimmed = text.trim()
  // Any member will do as a seed, and the relay leads to one.
  const parts = partsOf((use === 'bootstrap' && circuitOf(trimmed)?.place) || trimmed)
  if (!parts) {
    throw refuse(
      'is not host:port, as in 127.0.0.1:4001, or a TCP multiaddr, as in /ip4/127.0.0.1/tcp/4001, ' +
        'or a WebSocket URL with no path, as in ws://127.0.0.1:8080'
    )
  }

  const named = parts.v6 ?? parts.host ?? ''
  const { web = '' } = parts
  const isSecure = web.startsWith('/tls')
  // A certificate is checked against the name.
  const host = named === 'localhost' && !parts.family && !isSecure ? '127.0.0.1' : named
  const family = parts.family ?? (isIP(host) ? `ip${isIP(host)}` : parts.v6 || /^[\d.]+$/.test(host) ? 'ip4' : 'dns')
  const port = Number(parts.port)
  const lowestPort = use === 'listen' ? 0 : 1
  if (family.startsWith('ip') && family !== `ip${isIP(host)}`) throw refuse('does not hold a valid IP address')
  if (port < lowestPort || port > 65_535) throw refuse(`needs a port from ${lowestPort} to 65535`)
  if (parts.id !== undefined && !PEER_ID.test(parts.id)) throw refuse('ends in something that is not a peer ID')
  if (use === 'listen' && isSecure) {
    throw refuse('needs TLS, which a node does not serve. Listen on ws:// behind a proxy, and give that as `announce`')
  }
  if (use === 'listen' && family.startsWith('dns')) {
    throw refuse('needs an IP address of this machine, or 0.0.0.0 for all of them. Give a name as `announce`')
  }
  if (use !== 'listen' && (host === '0.0.0.0' || host === '::')) {
    throw refuse("cannot be dialled. Give the machine's name or one of its own addresses")
  }
  // A seed is a place, and any member found there will do, so its peer ID is dropped.
  return multiaddr(`/${family}/${host}/tcp/${port}${web}`).toString()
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

/** TCP or a WebSocket, with no relay. */
export function isDirect(address: string): boolean {
  return DIRECT.test(address)
}

export function isTcpAddress(address: string): boolean {
  return isDirect(address) && !webSocketOf(address)
}

/** `name` is what its certificate must bear, where that is not its host. */
export function webSocketOf(address: string): { host: string; port: number; url: string; name?: string } | undefined {
  const { family, host = '', port, web, tls, sni } = DIRECT.exec(address)?.groups ?? {}
  if (!web) return undefined
  const url = `${tls ? 'wss' : 'ws'}://${family === 'ip6' ? `[${host}]` : host}:${port}`
  return { host, port: Number(port), url, name: sni }
}

/** The parts of an address that leads through a relay. `place` is where the relay is. */
export function circuitOf(address: string): { place: string; relay: string; id: string | undefined } | undefined {
  const { place = '', relay = '', id } = CIRCUIT.exec(address)?.groups ?? {}
  return isDirect(place) && place === withoutPeerId(place) && PEER_ID.test(relay) ? { place, relay, id } : undefined
}

/** A node's addresses by way of its relays. They take at most half of its list. */
export function addressesThrough(relays: readonly PeerHint[], id: string): string[] {
  const usable = relays.slice(0, limits.relay.perNode)
  const each = Math.floor(limits.addressesPerNode / 2 / usable.length)
  const addresses = usable.flatMap((relay) => {
    const places = [...new Set(relay.addresses.filter(isDirect).map(withoutPeerId))]
    const elsewhere = places.filter((place) => !isLoopback(place))
    const best = (elsewhere.length > 0 ? elsewhere : places).slice(0, each)
    return best.map((place) => `${place}/p2p/${relay.id}/p2p-circuit/p2p/${id}`)
  })
  return [...new Set(addresses)]
}

export function withoutPeerId(address: string): string {
  return address.replace(/\/p2p\/[^/]+$/, '')
}
