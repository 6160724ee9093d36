/** "Encoding", "Identity" and the signatures of docs/wire.md. Like the rest of the client, it imports nothing of the library's. */
import assert from 'node:assert/strict'
import { createHash, createPrivateKey, createPublicKey, randomBytes, sign, verify } from 'node:crypto'
import { publicKeyFromRaw } from '@libp2p/crypto/keys'
import { peerIdFromPublicKey } from '@libp2p/peer-id'
import { Packr } from 'msgpackr'

const plain = new Packr({ useRecords: false, variableMapSize: true })
export const pack = (value) => Buffer.from(plain.pack(value))
export const unpack = (bytes) => plain.unpack(bytes)
export const sha256 = (data) => createHash('sha256').update(data).digest()
export const digest = (data) => sha256(data).toString('hex').slice(0, 32)

const withPurpose = (purpose, message) => Buffer.concat([Buffer.from(`agent-reach/${purpose}\0`), message])

function keyOf(seed) {
  const der = Buffer.concat([Buffer.from('302e020100300506032b657004220420', 'hex'), seed])
  const secret = createPrivateKey({ key: der, format: 'der', type: 'pkcs8' })
  const publicKey = createPublicKey(secret).export({ format: 'der', type: 'spki' }).subarray(-32)
  return { seed, publicKey, sign: (purpose, message) => sign(null, withPurpose(purpose, message), secret) }
}

function check(publicKey, purpose, message, signature) {
  const key = { kty: 'OKP', crv: 'Ed25519', x: Buffer.from(publicKey).toString('base64url') }
  assert.ok(verify(null, withPurpose(purpose, message), { key, format: 'jwk' }, signature), `forged ${purpose}`)
}

/** Returns the team's id. */
function openSeal({ teamKey, successors = [], signature }, purpose, message) {
  const keys = [teamKey, ...successors.map(([key]) => key)]
  successors.forEach(([key, byPrevious], at) => check(keys[at], 'successor', key, byPrevious))
  check(keys.at(-1), purpose, message, signature)
  return digest(teamKey)
}

export function openCredential(credential) {
  const { certificate, nodeKey, signature } = unpack(credential)
  const team = openSeal(certificate, 'invite', certificate.terms)
  const terms = unpack(certificate.terms)
  check(terms.key, 'instance', nodeKey, signature)
  assert.ok(terms.expiresAt > Date.now(), 'expired')
  return { team, agent: terms.agent, nodeKey, id: peerIdFromPublicKey(publicKeyFromRaw(nodeKey)).toString() }
}

export function openManifest(record) {
  const [credential, content, signature] = unpack(record)
  const author = openCredential(credential)
  check(author.nodeKey, 'record', pack(['', credential, content]), signature)
  return { ...author, ...unpack(content) }
}

export function openTeamRecord(record) {
  const [seal, content] = unpack(record)
  const mark = digest(Buffer.concat([seal.signature, content])).slice(0, 16)
  return { team: openSeal(seal, 'team-record', content), mark, ...unpack(content) }
}

/** A new instance of the invite's agent. */
export function identityFrom(invite) {
  const bytes = Buffer.from(invite.slice('reach1_'.length), 'base64url')
  const body = bytes.subarray(0, -4)
  assert.deepEqual(bytes.subarray(-4), sha256(body).subarray(0, 4))
  const { certificate, seed, bootstrap } = unpack(body)
  const key = keyOf(randomBytes(32))
  const credential = pack({
    certificate,
    nodeKey: key.publicKey,
    signature: keyOf(seed).sign('instance', key.publicKey)
  })
  const signManifest = (fields) => {
    const content = pack({ kind: 'manifest', ...fields })
    return pack([credential, content, key.sign('record', pack(['', credential, content]))])
  }
  return { ...openCredential(credential), key, credential, bootstrap, signManifest }
}

export function decodeBody(body) {
  return body[0] === 0xc1 ? unescaped(unpack(body.subarray(1))) : unpack(body)
}

function unescaped(value) {
  if (!Array.isArray(value)) return value
  const [tag, first, second] = value
  return [
    () => first.map(unescaped),
    () => Object.fromEntries(first.map((entry) => entry.map(unescaped))),
    () => Buffer.from(first).toString('utf16le'),
    () => (first ? -1n : 1n) * BigInt(`0x${second}`),
    () => -0
  ][tag]()
}
