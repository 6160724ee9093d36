/**
 * Costs that libp2p pays on every message or handshake, and that no option turns off. Each is removed on one object
 * of our own, through a member that the library does not document. The bytes on the wire stay the same. The
 * packages are pinned to exact versions for this, and test/net/fast-path.test.js fails if a member moves.
 */
import { createPrivateKey, createPublicKey, diffieHellman } from 'node:crypto'
import type { Socket } from 'node:net'
import type { MessageStream, Stream } from '@libp2p/interface'
import type { Uint8ArrayList } from 'uint8arraylist'

/** Below this, copying the pieces together is cheaper than a gathered write. */
const GATHER_FROM_BYTES = 4096
const LARGEST_NOISE_MESSAGE = 0xffff

interface TcpInternals {
  socket: Socket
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
      for (const piece of data) socket.write(piece)
      socket.uncork()
    }
    // What the kernel took at once is no backlog, though `write` says false for anything over 16 KiB.
    return { sentBytes: data.byteLength, canSendMore: socket.writableLength === 0 || !socket.writableNeedDrain }
  }
}

interface NoiseInternals {
  decoder: { lengthDecoder(data: Uint8ArrayList): number }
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
  sendWindowUpdate(): void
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
