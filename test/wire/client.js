/** The least node of docs/wire.md: a leaf that calls and provides. It lives for seconds, so it renews no lease. */
import { randomBytes } from 'node:crypto'
import { multiaddr } from '@multiformats/multiaddr'
import { channel, link, startLibp2p } from './connections.js'
import { decodeBody, identityFrom, openManifest, pack } from './identity.js'

const [LINK, CATALOG] = ['/agent-reach/link/1', '/agent-reach/catalog/1']
const [REQUEST, ANSWER, CONFIRM, UPDATE, REPLY] = [0, 1, 3, 6, 7]
const LEASE_MS = 3_600_000

export async function join(invite, handlers = {}) {
  const self = identityFrom(invite)
  const libp2p = await startLibp2p(self)
  const incarnation = randomBytes(10).toString('hex')
  const keepers = []
  let counter = 0

  const newManifest = () =>
    self.signManifest({
      sequence: ++counter,
      incarnation,
      addresses: libp2p.getMultiaddrs().map(String),
      tags: {},
      weight: 1,
      offers: Object.keys(handlers).map((name) => ({ name, description: '', idempotent: false, concurrency: 8 })),
      left: false
    })

  function beLeaf(stream, onMessage) {
    const send = channel(stream, (message) => {
      if (message.kind === 'summary' || (message.kind === 'want' && message.last)) send({ kind: 'level' })
      onMessage?.(message)
    })
    send({ kind: 'records', parcels: [{ id: self.id, leaseMs: LEASE_MS, manifest: newManifest() }] })
    return send
  }

  const dial = (address, protocol) => libp2p.dialProtocol(multiaddr(address), protocol)
  await libp2p.handle(CATALOG, (stream) => void beLeaf(stream))
  await libp2p.handle(LINK, provider(handlers, incarnation, newManifest))

  return {
    id: self.id,
    stop() {
      keepers.forEach(clearInterval)
      return libp2p.stop()
    },

    /** Opens a channel to the invite's seed. `ask` sends a message, and gives all that comes up to one of that kind. */
    async meet() {
      let [heard, wake] = [[], () => {}]
      const send = beLeaf(await dial(self.bootstrap[0], CATALOG), (message) => wake(heard.push(message)))
      keepers.push(setInterval(send, 4000, { kind: 'want', ids: [], last: true }))
      async function ask(message, lastKind) {
        send(message)
        while (!heard.some(({ kind }) => kind === lastKind)) await new Promise((resolve) => (wake = resolve))
        return heard.splice(0, heard.findIndex(({ kind }) => kind === lastKind) + 1)
      }
      const buckets = Array.from({ length: 128 }, (_, bucket) => bucket)
      const first = await ask({ kind: 'versions', buckets, versions: [], last: true }, 'want')
      const parcels = first.flatMap((message) => message.parcels ?? [])
      return { ask, first, manifests: parcels.map(({ manifest, version }) => ({ ...openManifest(manifest), version })) }
    },

    async linkTo({ addresses }) {
      const open = new Map()
      let session, send
      async function connect() {
        const welcomed = Promise.withResolvers()
        send = link(await dial(addresses[0], LINK), (frame) => {
          if (frame.kind === 'welcome') welcomed.resolve(frame.session)
          else if (frame[0] === ANSWER) onAnswer(frame)
          else if (frame[0] === UPDATE) onUpdate(frame)
        })
        const awaited = Array.from(open, ([id, exchange]) => ({ id, session: exchange.session }))
        send({ kind: 'hello', incarnation, link: ++counter, open: awaited })
        session = await welcomed.promise
      }
      function onAnswer([, id, body]) {
        const exchange = open.get(id)
        open.delete(id)
        send([CONFIRM, [id]])
        if (body instanceof Uint8Array) exchange?.resolve(decodeBody(body))
        else exchange?.reject(body)
      }
      function onUpdate([, id, body, run, index, isQuestion]) {
        const reply = open.get(id).onUpdate(decodeBody(body))
        if (isQuestion) send([REPLY, id, pack(reply), run, index])
        send({ kind: 'read', id, run, count: index + 1 })
      }
      /** `later` are the request's fields from the eighth on. With `isLost`, it is as if a break had lost the request. */
      const call = (capability, input, { onUpdate, later = [], isLost = false } = {}) =>
        new Promise((resolve, reject) => {
          const id = ++counter
          open.set(id, { session, onUpdate, resolve, reject })
          if (!isLost) send([REQUEST, id, pack(input), capability, 20_000, 1, onUpdate ? 4 | 8 : 0, ...later])
        })
      await connect()
      return { call, reconnect: connect }
    }
  }
}

function provider(handlers, incarnation, newManifest) {
  const sessions = new Map()
  const refusal = (code, more) => ({ code, message: `The leaf says ${code}.`, outcome: 'not-run', ...more })

  async function run([, , body, capability, , , , , key, , , , , , task]) {
    if (key ?? task) return refusal('NO_DISK', { final: true, keyFree: true })
    if (!Object.hasOwn(handlers, capability)) return refusal('NO_PROVIDER', { final: capability.startsWith('reach.') })
    try {
      return pack(await handlers[capability](decodeBody(body)))
    } catch (error) {
      return { code: 'HANDLER_FAILED', message: error.message, outcome: 'failed', thrown: true }
    }
  }

  return (stream, { remotePeer }) => {
    let session
    const send = link(stream, (frame) => {
      if (frame.kind === 'hello') return greet(frame)
      if (session?.send !== send) return
      if (frame.kind === 'ping') send({ kind: 'pong' })
      else if (frame.kind === 'ask-key') send({ kind: 'has-key', id: frame.id, held: false })
      else if (frame[0] === CONFIRM) for (const id of frame[1]) session.answers.delete(id)
      else if (frame[0] === REQUEST && !session.answers.has(frame[1])) {
        session.answers.set(frame[1], run(frame))
        void answer(frame[1], session.answers.get(frame[1]))
      }
    })
    const answer = async (id, body) => send([ANSWER, id, await body, 0])

    function greet(hello) {
      const caller = `${remotePeer} ${hello.incarnation}`
      const known = sessions.get(caller) ?? { name: `${incarnation}.${sessions.size}`, link: -1, answers: new Map() }
      if (hello.link <= known.link) return void stream.close()
      sessions.set(caller, (session = Object.assign(known, { link: hello.link, send })))
      send({ kind: 'manifest', record: newManifest(), leaseMs: LEASE_MS })
      send({ kind: 'welcome', session: session.name })
      for (const { id, session: sentIn } of hello.open) {
        const outcome = sentIn === session.name ? 'not-run' : 'unknown'
        void answer(id, session.answers.get(id) ?? refusal('UNREACHABLE', { outcome }))
      }
    }
  }
}
