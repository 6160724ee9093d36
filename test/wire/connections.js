/** "Connections" of docs/wire.md, and the pieces of "Links". */
import assert from 'node:assert/strict'
import { privateKeyFromRaw } from '@libp2p/crypto/keys'
import { noise } from '@libp2p/noise'
import { tcp } from '@libp2p/tcp'
import { lpStream } from '@libp2p/utils'
import { yamux } from '@libp2p/yamux'
import { createLibp2p } from 'libp2p'
import { openCredential, pack, unpack } from './identity.js'

const PIECE_BYTES = 100_000

/** libp2p needs this, and Node 20 lacks it. */
Promise.withResolvers ??= () => {
  const made = {}
  made.promise = new Promise((resolve, reject) => Object.assign(made, { resolve, reject }))
  return made
}

export function startLibp2p({ team, key, credential }) {
  async function greet(secured, isDialler) {
    const greetings = lpStream(secured.connection, { maxDataLength: 32 * 1024 })
    const say = () => greetings.write(pack({ version: 1, credential }))
    const hear = async () => {
      const greeting = unpack((await greetings.read()).subarray())
      if (greeting.refusal) throw new Error(`refused: ${greeting.refusal}`)
      const peer = openCredential(greeting.credential)
      assert.deepEqual([greeting.version, peer.team, peer.id], [1, team, secured.remotePeer.toString()])
      return greeting
    }
    if (isDialler) await say()
    const { hasMore } = await hear()
    if (!isDialler) await say()
    if (hasMore) await hear()
    return { ...secured, connection: greetings.unwrap() }
  }

  const encrypter = (components) => {
    const inner = noise()(components)
    return {
      protocol: '/agent-reach/noise',
      secureOutbound: async (...given) => greet(await inner.secureOutbound(...given), true),
      secureInbound: async (...given) => greet(await inner.secureInbound(...given), false)
    }
  }
  return createLibp2p({
    privateKey: privateKeyFromRaw(Buffer.concat([key.seed, key.publicKey])),
    addresses: { listen: ['/ip4/127.0.0.1/tcp/0'] },
    transports: [tcp()],
    connectionEncrypters: [encrypter],
    streamMuxers: [yamux({ streamOptions: { initialStreamWindowSize: 1024 * 1024 } })]
  })
}

/** Returns the function that sends a message. */
export function channel(stream, onMessage) {
  let unread = Buffer.alloc(0)
  stream.addEventListener('message', ({ data }) => {
    unread = Buffer.concat([unread, data.subarray()])
    while (unread.length >= 4) {
      const end = 4 + unread.readUInt32BE()
      if (unread.length < end) return
      const message = unpack(unread.subarray(4, end))
      unread = unread.subarray(end)
      onMessage(message)
    }
  })
  return (message) => {
    const bytes = Buffer.concat([Buffer.alloc(4), pack(message)])
    bytes.writeUInt32BE(bytes.length - 4)
    if (stream.writeStatus === 'writable') stream.send(bytes)
  }
}

/** Either end of a link, with whole bodies. A control frame is given and taken as its map alone. */
export function link(stream, onFrame) {
  let pieces = []
  const send = channel(stream, (frames) => {
    for (const frame of frames) {
      if (frame[0] === 4) pieces = frame[2] === 0 ? [frame[3]] : [...pieces, frame[3]]
      else if (frame[0] === 5) onFrame(frame[1])
      else onFrame(frame[2] === null ? frame.with(2, Buffer.concat(pieces)) : frame)
    }
  })
  return (frame) => {
    if (!Array.isArray(frame)) return send([[5, frame]])
    const body = frame[2]
    if (!(body?.length > PIECE_BYTES)) return send([frame])
    for (let at = 0; at < body.length; at += PIECE_BYTES)
      send([[4, body.length, at, body.subarray(at, at + PIECE_BYTES)]])
    send([frame.with(2, null)])
  }
}
