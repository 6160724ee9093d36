/** A real team whose nodes cannot dial each other: each announces a port that leads nowhere. */
import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { createInvite, createTeam } from 'agent-reach/admin'
import { createLibp2pNetwork } from '../../dist/src/net/libp2p-network.js'
import { systemClock } from '../../dist/src/system.js'
import { createGate, createIdentity } from '../../dist/src/trust/credentials.js'
import { parseInvite } from '../../dist/src/trust/invites.js'
import { LOOPBACK, RealTeam } from '../helpers/real-team.js'

export const circuitsOf = (node) => node.addresses.filter((address) => address.includes('/p2p-circuit/'))
export const answers = (caller, capability, options) =>
  caller.call(capability, undefined, { timeoutMs: 1000, ...options }).then(
    () => true,
    () => false
  )

/** Below those that the system hands out, so that no other socket is given it while it lies unused. */
export async function freePort() {
  const [server, port] = [createServer(), randomInt(20_000, 32_000)]
  try {
    await once(server.listen(port, '127.0.0.1'), 'listening')
  } catch (error) {
    if (error.code === 'EADDRINUSE') return freePort()
    throw error
  }
  await once(server.close(), 'close')
  return port
}

export class HiddenTeam extends RealTeam {
  #invites = new Map()

  static async named(name) {
    const team = new HiddenTeam()
    await createTeam(name, { home: team.home })
    return team
  }

  /** A port that drops every connection until it is given a `port` to forward to. */
  async door() {
    const door = { port: undefined, bytes: 0 }
    const server = createServer((near) => {
      if (door.port === undefined) return near.destroy()
      const far = connect(door.port, '127.0.0.1')
      near.on('data', ({ length }) => (door.bytes += length))
      near.on('error', () => far.destroy()).pipe(far)
      far.on('error', () => near.destroy()).pipe(near)
    })
    await once(server.listen(0, '127.0.0.1'), 'listening')
    this.later(() => void server.close())
    return Object.assign(door, { address: `127.0.0.1:${server.address().port}` })
  }

  async invite(name, terms) {
    if (!this.#invites.has(name)) this.#invites.set(name, await createInvite(name, { home: this.home, ...terms }))
    return this.#invites.get(name)
  }

  /** As on a machine of its own: with no home. The same name gives the same invite and data folder. */
  async start(name, options, terms) {
    const invite = await this.invite(name, terms)
    return this.create({ invite, home: join(this.folder, 'no-home'), dir: join(this.folder, name), ...options })
  }

  relayOnly(listen = '127.0.0.1:0') {
    return this.start('relay', { listen }, { relayOnly: true })
  }

  async hidden(name, bootstrap, options) {
    return this.start(name, { bootstrap, announce: (await this.door()).address, ...options })
  }

  /** What a bare network needs, for a node that obeys no limit of its own and admits anyone. */
  async rogue(name, terms) {
    const seed = crypto.getRandomValues(new Uint8Array(32))
    const self = createIdentity(parseInvite(await this.invite(name, terms)), seed)
    const gate = createGate(self, systemClock, undefined, (other) => other)
    return { self, team: self.principal.team, seed, gate, listen: [LOOPBACK], announce: [] }
  }

  async network(options, listener) {
    const network = createLibp2pNetwork(options)
    await network.start({ channel: (_, channel) => channel.close(), gossip: () => false, ...listener })
    this.later(() => network.stop())
    return network
  }
}
