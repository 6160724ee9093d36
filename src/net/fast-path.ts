/**
 * Costs that libp2p pays on every message or handshake, and that no option turns off. Each is removed on one object
 * of our own, through a member that the library does not document. The bytes on the wire stay the same. The
 * packages are pinned to exact versions for this, and test/net/fast-path.test.js fails if a member moves.
 */
import { createPrivateKey, createPublicKey, diffieHellman } from 'node:crypto'
import { Socket } from 'node:net'
import type { Duplex } from 'node:stream'
import type { MessageStream, Stream } from '@libp2p/interface'
import type { Uint8ArrayList } from 'uint8arraylist'
import { fillsItsBuffer, free, FREE_FROM_BYTES } from '../protocol/free.ts'

/** Below this, copying the pieces together is cheaper than a gathered write. */
const GATHER_FROM_BYTES = 4096
const LARGEST_NOISE_MESSAGE = 0xffff
const NOISE_TAG_BYTES = 16
/** From this length, Noise leaves a message to OpenSSL, which makes its own buffer. */
const OPENSSL_FROM_BYTES = 1200
const YAMUX_HEADER_BYTES = 12

interface TcpInternals {
  socket: Duplex
  sendData(data: Uint8ArrayList): { sentBytes: number; canSendMore: boolean }
}

/** The TCP transport makes a system call for each piece of a buffer list, and Noise makes up to four a message. */
export function writeWhole(raw: MessageStream): void {
  const connection = raw as unknown as TcpInternals
  const { socket } = connection
  connection.sendData = (data) => {
    if (data.byteLength < GATHER_FROM_BYTES) socket.write(data.subarray())
    else {
      socket.cork()
      for (const piece of data) {
        // Any other carrier may still hold a piece that it has called written.
        const canFree = socket instanceof Socket && piece.length >= FREE_FROM_BYTES && fillsItsBuffer(piece)
        socket.write(piece, canFree ? () => free(piece) : undefined)
      }
      socket.uncork()
    }
    // What the kernel took at once is no backlog, though `write` says false for anything over 16 KiB.
    return { sentBytes: data.byteLength, canSendMore: socket.writableLength === 0 || !socket.writableNeedDrain }
  }
}

interface NoiseInternals {
  decoder: { lengthDecoder(data: Uint8ArrayList): number }
  handshake: { decrypt(sealed: Uint8Array, into?: Uint8Array): Uint8Array }
  encrypt(data: Uint8Array | Uint8ArrayList): Uint8ArrayList
  decrypt(sealed: Uint8ArrayList): Uint8Array
}

/** Noise queues plain text while the socket is full. Queued beneath it instead, a sender's bytes are not held. */
export function encryptAtOnce(secured: MessageStream, raw: MessageStream): void {
  const noise = secured as unknown as NoiseInternals
  secured.send = (data) => raw.send(noise.encrypt(data))
}

const joined = Buffer.allocUnsafeSlow(LARGEST_NOISE_MESSAGE)

function join(pieces: Uint8ArrayList): Uint8Array {
  let length = 0
  for (const piece of pieces) {
    if (piece.length === pieces.length) return piece
    joined.set(piece, length)
    length += piece.length
  }
  return joined.subarray(0, length)
}

/**
 * Noise copies a message that spans two reads into a buffer that it never uses, and hands it on in two parts, which the
 * reader must join. Here each message becomes one buffer, which shares nothing with the reads, so they can be freed.
 */
export function decryptWhole(secured: MessageStream, raw: MessageStream): void {
  const noise = secured as unknown as NoiseInternals
  const ownsReads = (raw as unknown as TcpInternals).socket instanceof Socket
  noise.decrypt = (sealed) => {
    const into = sealed.length < OPENSSL_FROM_BYTES ? Buffer.allocUnsafe(sealed.length - NOISE_TAG_BYTES) : undefined
    const plain = noise.handshake.decrypt(join(sealed), into)
    if (ownsReads) for (const piece of sealed) if (endsItsBuffer(piece)) free(piece)
    return plain
  }
}

const endsItsBuffer = (bytes: Uint8Array) => bytes.byteOffset + bytes.length === bytes.buffer.byteLength

/** Whether a chunk of a stream shares its Noise message with nothing but its own header. */
export function isAlone(chunk: Uint8Array): boolean {
  return chunk.length >= FREE_FROM_BYTES && chunk.byteOffset <= YAMUX_HEADER_BYTES && endsItsBuffer(chunk)
}

/** Noise finds the end of each read by throwing an error, stack and all. A length that cannot be met says the same. */
export function readWithoutThrowing(secured: MessageStream): void {
  const { decoder } = secured as unknown as NoiseInternals
  decoder.lengthDecoder = (data) => (data.byteLength < 2 ? LARGEST_NOISE_MESSAGE : data.get(0) * 256 + data.get(1))
}

interface EncrypterInternals {
  crypto: {
    dh(own: { privateKey: Uint8Array; publicKey: Uint8Array }, theirs: Uint8Array | Uint8ArrayList): Uint8Array
  }
}

/** Noise hands OpenSSL each key as DER, whose decoding takes over ten times as long as the exchange itself. */
export function exchangeKeysUndecoded(encrypter: object): void {
  const text = (key: Uint8Array | Uint8ArrayList) => Buffer.from(key.subarray()).toString('base64url')
  const curve = { kty: 'OKP', crv: 'X25519' }
  const { crypto } = encrypter as EncrypterInternals
  crypto.dh = (own, theirs) =>
    diffieHellman({
      privateKey: createPrivateKey({
        key: { ...curve, x: text(own.publicKey), d: text(own.privateKey) },
        format: 'jwk'
      }),
      publicKey: createPublicKey({ key: { ...curve, x: text(theirs) }, format: 'jwk' })
    })
}

interface YamuxInternals {
  recvWindow: number
  recvWindowCapacity: number
  maxStreamWindowSize: number
  writeBuffer: Uint8ArrayList
  sendWindowUpdate(): void
}

/** Sends bytes that may change as soon as this returns. Only what has to wait is copied. */
export function sendBorrowed(stream: Stream, bytes: Uint8Array): void {
  const { writeBuffer } = stream as unknown as YamuxInternals
  if (writeBuffer.length > 0) return void stream.send(Buffer.from(bytes))
  stream.send(bytes)
  const waiting = writeBuffer.length
  if (waiting === 0) return
  writeBuffer.consume(waiting)
  writeBuffer.append(Buffer.from(bytes.subarray(-waiting)))
}

/** yamux answers every frame with a window update, which doubles the messages. The protocol lets them be saved up. */
export function saveUpWindowUpdates(opened: Stream): void {
  const stream = opened as unknown as YamuxInternals
  const sendUpdate = stream.sendWindowUpdate.bind(stream)
  stream.sendWindowUpdate = () => {
    if (stream.recvWindowCapacity <= stream.recvWindow * 0.75) sendUpdate()
  }
}

/** For a stream whose reader takes everything at once, so that the window holds no memory and only costs round trips. */
export function widenWindow(opened: Stream, bytes: number): void {
  const stream = opened as unknown as YamuxInternals
  stream.recvWindow = stream.maxStreamWindowSize = bytes
}
