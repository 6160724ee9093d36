/** Several teams on virtual time, and a partner's node that says whatever a test tells it to. */
import { issueCard, parseCard } from '../../dist/src/federation/card.js'
import * as changes from '../../dist/src/federation/partner-admin.js'
import { ANSWER, REQUEST } from '../../dist/src/protocol/envelopes.js'
import { decodeFrame, encodeFrame } from '../../dist/src/protocol/frame-codec.js'
import { frameMessage, MessageReader } from '../../dist/src/protocol/framing.js'
import { encodeValue } from '../../dist/src/protocol/values.js'
import { addressOf, Host } from '../../dist/src/testing/memory-hub.js'
import { MemoryNetwork } from '../../dist/src/testing/memory-network.js'
import { VirtualClock } from '../../dist/src/testing/virtual-clock.js'
import { createIdentity, openCredential } from '../../dist/src/trust/credentials.js'
import { startTeam } from '../delivery/team.js'

export const LOOPBACK = ['127.0.0.0/8']

class Side {
  /** Every byte that its nodes have had from other teams. */
  heard = []

  constructor(stage, name, port) {
    Object.assign(this, { stage, name, port, world: stage.world, key: stage.world.teamKey(name) })
  }

  async open() {
    this.seed = await this.start('seed', { roles: ['operator'], port: this.port, seeds: [] })
    this.id = this.seed.node.team.id
    this.admin = await this.world.administrator(this.seed)
    return this
  }

  start(agent, { roles, limits, key, as = agent, ...options } = {}) {
    const invite = this.world.invite(agent, { team: this.name, roles, limits, key })
    const wrapNetwork = (network) => this.#overhear(network)
    return this.stage.start(`${this.name}-${as}`, { invite, seeds: [this.port], wrapNetwork, ...options })
  }

  async publish(records) {
    await this.world.run(this.admin.publish(records))
    await this.world.advance(300)
  }

  add(other, { as = other.name, ranges = LOOPBACK, addresses = [addressOf(other.port)] } = {}) {
    const card = parseCard(issueCard(other.key, { teamName: other.name, addresses }))
    return this.publish(changes.addPartner(this.admin, as, card, ranges))
  }

  grant(partner, capabilities, events = []) {
    return this.publish(changes.grant(this.admin, partner, { capabilities, events }))
  }

  withdraw(partner, capabilities, events = []) {
    return this.publish(changes.withdraw(this.admin, partner, { capabilities, events }))
  }

  remove(partner) {
    return this.publish(changes.removePartner(this.admin, partner))
  }

  /** A member with a sound credential and no node behind it. */
  async rogue(agent, { port, roles, onChannel = () => {} } = {}) {
    const { world } = this
    const self = createIdentity(world.invite(agent, { team: this.name, roles }), world.random.bytes(32))
    const credentials = []
    const admit = (_, shown) => (credentials.push(shown), openCredential(shown).principal)
    const gate = { credential: self.credential, admit }
    const { id, team } = self.principal
    const clock = new VirtualClock(world.timeline)
    const network = new MemoryNetwork({ hub: world.hub, host: new Host(), clock, id, team, gate, port })
    const gossip = []
    await network.start({ channel: (_, channel) => onChannel(tap(channel)), gossip: (message) => gossip.push(message) })
    const open = async ({ node }, protocol) => {
      const target = { id: node.id, addresses: node.addresses, partner: { team: node.team.id, ranges: LOOPBACK } }
      return tap(await world.run(network.open(target, protocol)))
    }
    let runs = 0
    const link = async (machine) => linkOver(world, await open(machine, 'link'), ++runs)
    return { self, network, credentials, gossip, open, link }
  }

  #overhear(network) {
    const overheard = (channel) => {
      const listen = channel.listen.bind(channel)
      const record = (chunk) => channel.peer.team !== this.id && this.heard.push(Buffer.from(chunk))
      channel.listen = (listener) => listen({ ...listener, data: (chunk) => (record(chunk), listener.data(chunk)) })
      return channel
    }
    const [start, open] = [network.start.bind(network), network.open.bind(network)]
    network.start = (on) => start({ ...on, channel: (protocol, channel) => on.channel(protocol, overheard(channel)) })
    network.open = async (...target) => overheard(await open(...target))
    return network
  }
}

export function tap(channel) {
  const reader = new MessageReader()
  const end = { messages: [], isClosed: false, say: (message) => channel.send(frameMessage(message)) }
  channel.listen({
    data: (chunk) => end.messages.push(...reader.read(chunk)),
    drain() {},
    closed: () => (end.isClosed = true)
  })
  return end
}

export function linkOver(world, end, run) {
  const frames = () => end.messages.flat().map((raw) => decodeFrame(raw, () => undefined))
  const send = (frame) => end.say([encodeFrame(frame)])
  let lastId = 0
  const request = (capability, input, more) => {
    const fields = { capability, body: encodeValue(input), timeLeftMs: 60_000, attempt: 1, flags: 0, ...more }
    send({ kind: REQUEST, id: ++lastId, ...fields })
    return lastId
  }
  const answerTo = (id) => frames().find((frame) => frame.kind === ANSWER && frame.id === id)
  send({ kind: 'hello', incarnation: String(run).padStart(20, '0'), link: 1, open: [] })
  async function ask(...what) {
    const id = request(...what)
    await world.run(() => answerTo(id))
    const { body, load } = answerTo(id)
    return { body, load }
  }
  return Object.assign(end, { frames, send, request, ask })
}

/** The stage has the moves of the delivery tests. Its own `caller` is in none of the teams. */
export async function startTeams(...names) {
  const stage = await startTeam({ workers: 0 })
  for (const [index, name] of names.entries()) stage[name] = await new Side(stage, name, 5001 + index).open()
  return stage
}

/** Acme's `billing` provides, and Globex's `shop` calls. */
export async function startPartners(capabilities, events) {
  const stage = await startTeams('acme', 'globex')
  const { acme, globex } = stage
  stage.billing = await acme.start('billing')
  stage.caller = stage.shop = await globex.start('shop')
  await acme.add(globex)
  await globex.add(acme)
  await acme.grant('globex', capabilities, events)
  stage.namesFoundBy = async ({ node }) => (await stage.run(node.find())).map(({ name }) => name)
  return stage
}
