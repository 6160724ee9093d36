/** A partner chooses its own addresses, so it must not be able to point this node at the network that it stands in. */
import { lookup } from 'node:dns/promises'
import { BlockList, isIP } from 'node:net'
import { libraryError, quote } from '../protocol/errors.ts'
import { DialError } from '../protocol/ports.ts'

const HOST = /^\/(?<family>ip[46]|dns[46]?)\/(?<host>[^/]+)(?<rest>\/.+)$/
const IPS_PER_NAME = 4

const familyOf = (ip: string) => (isIP(ip) === 4 ? 'ipv4' : 'ipv6')

function listOf(ranges: readonly string[]): BlockList {
  const list = new BlockList()
  for (const range of ranges) {
    const [ip = '', bits] = range.split('/')
    list.addSubnet(ip, Number(bits), familyOf(ip))
  }
  return list
}

/** All other IPv6 addresses are local, or stand for an IPv4 address. */
const GLOBAL_IPV6 = listOf(['2000::/3'])
const SPECIAL = listOf([
  // This host, private networks, carriers' NAT, loopback and link-local
  ...['0.0.0.0/8', '10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', '100.64.0.0/10', '127.0.0.0/8', '169.254.0.0/16'],
  // Protocols' own, documentation, benchmarks, multicast and reserved
  ...['192.0.0.0/24', '192.0.2.0/24', '198.51.100.0/24', '203.0.113.0/24', '198.18.0.0/15', '224.0.0.0/3'],
  // Teredo and 6to4, which hold IPv4 addresses, and documentation
  ...['2001::/23', '2002::/16', '2001:db8::/32']
])

/** Takes a range such as 10.1.0.0/16, or one IP address, and gives the range. */
export function parseRange(text: string): string {
  const [, ip = '', given] = /^([\da-f.:]+)(?:\/(\d{1,3}))?$/i.exec(text.trim()) ?? []
  const most = isIP(ip) === 4 ? 32 : 128
  const bits = Number(given ?? most)
  if (isIP(ip) && bits <= most) return `${ip.toLowerCase()}/${bits}`
  throw libraryError('INVALID_OPTION', `${quote(text)} is not an IP address, or a range such as 10.1.0.0/16.`)
}

/** Whether an IP address is public, or within the accepted ranges. */
export function mayDial(ip: string, ranges: readonly string[]): boolean {
  if (!isIP(ip)) return false
  const family = familyOf(ip)
  const isPublic = (family === 'ipv4' || GLOBAL_IPV6.check(ip, family)) && !SPECIAL.check(ip, family)
  return isPublic || listOf(ranges).check(ip, family)
}

/** The IP address that a multiaddr begins with, unless it begins with a name. */
export function ipOf(address: string): string | undefined {
  const parts = HOST.exec(address)?.groups
  return parts?.family?.startsWith('ip') ? parts.host : undefined
}

export type Resolve = (name: string, family: 0 | 4 | 6) => Promise<string[]>

const bySystem: Resolve = async (name, family) =>
  (await lookup(name, { all: true, family })).map(({ address }) => address)

/**
 * The multiaddrs that may be dialled. Names are replaced by the IP addresses that were checked, since a second look-up
 * could give others. Rejects with `barred` if all that there was is ruled out.
 */
export async function withinRanges(
  addresses: readonly string[],
  ranges: readonly string[],
  resolve: Resolve = bySystem
): Promise<string[]> {
  let isAnyBarred = false
  const vet = async (address: string): Promise<string[]> => {
    const { family = '', host = '', rest = '' } = HOST.exec(address)?.groups ?? {}
    // The certificate must still bear the name.
    const named = family.startsWith('dns') ? rest.replace('/tls/ws', () => `/tls/sni/${host}/ws`) : rest
    const ips = family.startsWith('dns')
      ? await resolve(host, Number(family.slice(3)) as 0 | 4 | 6).catch(() => [])
      : [host]
    const allowed = ips.filter((ip) => mayDial(ip, ranges))
    isAnyBarred ||= allowed.length < ips.length
    return allowed.slice(0, IPS_PER_NAME).map((ip) => `/ip${isIP(ip)}/${ip}${named}`)
  }
  const allowed = (await Promise.all(addresses.map(vet))).flat()
  if (allowed.length > 0 || addresses.length === 0) return allowed
  // A name that does not resolve says nothing about whether its node is alive.
  throw new DialError(isAnyBarred ? 'barred' : 'silent')
}
