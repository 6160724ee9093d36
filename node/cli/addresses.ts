/** A multiaddr as people write it, `host:port` or a WebSocket's URL. Any other only loses its last peer ID. */
export function plainAddress(multiaddr: string): string {
  const [, relay] = /^(.+)\/p2p-circuit(?:\/p2p\/[^/]+)?$/.exec(multiaddr) ?? []
  if (relay !== undefined) return `via ${plainAddress(relay)}`
  const address = multiaddr.replace(/\/p2p\/[^/]+$/, '')
  const [, family, host, port, web] = /^\/(ip[46]|dns[46]?)\/([^/]+)\/tcp\/(\d+)(\/ws|\/tls\/ws)?$/.exec(address) ?? []
  if (host === undefined) return address
  const scheme = web === undefined ? '' : web === '/ws' ? 'ws://' : 'wss://'
  return `${scheme}${family === 'ip6' ? `[${host}]` : host}:${port}`
}
