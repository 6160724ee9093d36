// Puts distance between two ends on loopback. TCP's own windows still see none, so only those above it are tested.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return `127.0.0.1:${server.address().port}`
}

export async function freeAddress() {
  const server = createServer()
  const address = await listen(server)
  await once(server.close(), 'close')
  return address
}

/** Resolves with an address that leads to `target`, with half of the round trip added each way. */
export function distant(target, roundTripMs) {
  const [host, port] = target.split(':')
  const later = (action) => setTimeout(action, roundTripMs / 2)
  const pass = (from, to) =>
    from
      .on('data', (chunk) => later(() => to.write(chunk)))
      .on('error', () => {}) // it closes next
      .on('close', () => later(() => to.end()))
  const proxy = createServer({ noDelay: true }, (near) => {
    const far = connect({ host, port, noDelay: true })
    pass(near, far)
    pass(far, near)
  })
  return listen(proxy.unref())
}
