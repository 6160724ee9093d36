/** A TCP multiaddr as people write it, `host:port`. Any other only loses its last peer ID. */
export function plainAddress(multiaddr: string): string {
  const address = multiaddr.replace(/\/p2p\/[^/]+$/, '')
  const [, family, host, port] = /^\/(ip[46]|dns[46]?)\/([^/]+)\/tcp\/(\d+)$/.exec(address) ?? []
  if (host === undefined) return address
  return family === 'ip6' ? `[${host}]:${port}` : `${host}:${port}`
}
