import assert from 'node:assert/strict'
import { generateKeyPairFromSeed } from '@libp2p/crypto/keys'
import { peerIdFromPrivateKey } from '@libp2p/peer-id'
import fc from 'fast-check'
import { pack, unpack } from '../../dist/src/protocol/codec.js'
import { PEER_ID } from '../../dist/src/protocol/names.js'
import { SeededRandom } from '../../dist/src/testing/seeded-random.js'
import { createGate } from '../../dist/src/trust/credentials.js'
import { isSignedBy, peerIdOf, SigningKey } from '../../dist/src/trust/keys.js'
import { holds, junk, mutated } from '../protocol/arbitraries.js'
import { member } from './members.js'

describe('keys', () => {
  it("give libp2p's peer ID", async () => {
    const random = new SeededRandom(1)
    for (let round = 0; round < 30; round++) {
      const seed = random.bytes(32)
      const id = peerIdOf(new SigningKey(seed).publicKey)
      assert.equal(id, peerIdFromPrivateKey(await generateKeyPairFromSeed('Ed25519', seed)).toString())
      assert.match(id, PEER_ID)
    }
  })

  it('sign for one purpose only', () => {
    const { key } = member('ada')
    const message = Uint8Array.of(1)
    assert.ok(isSignedBy(key.publicKey, 'record', message, key.sign('record', message)))
    assert.ok(!isSignedBy(key.publicKey, 'instance', message, key.sign('record', message)))
  })
})

describe('the gate', () => {
  const gate = createGate(member('ada'), { date: () => 1000 })
  const bo = member('bo', { roles: ['reader'] })
  const verdictOn = ({ principal, credential }) => gate.admit(principal.id, credential)

  it('admits a member, as a principal that no handler can change', () => {
    const principal = verdictOn(bo)
    assert.deepEqual(principal, { ...bo.principal, agent: 'bo', roles: ['reader'] })
    assert.ok(Object.isFrozen(principal) && Object.isFrozen(principal.roles))
  })

  it('refuses another team, and an invite from the moment that it ends', () => {
    assert.equal(verdictOn(member('bo', { team: 'other' })), 'other-team')
    assert.equal(verdictOn(member('bo', { expiresAt: 1000 })), 'expired')
    assert.equal(verdictOn(member('bo', { expiresAt: 1001 })).agent, 'bo')
  })

  it("refuses a credential that is another node's, in whole or in part", () => {
    const thief = member('thief', { team: 'other' })
    const [own, stolen] = [unpack(thief.credential), unpack(bo.credential)]
    const { teamKey } = stolen.certificate
    const forgeries = [
      stolen,
      { ...stolen, nodeKey: own.nodeKey },
      { ...own, certificate: stolen.certificate },
      { ...own, certificate: { ...own.certificate, teamKey } }
    ]
    for (const forgery of forgeries) assert.equal(gate.admit(thief.principal.id, pack(forgery)), 'invalid')
  })

  it('lets a node open no name that its invite was not given, nor one under the other right', () => {
    const limited = member('limited', { limits: { provide: ['ocr'], call: ['ledger'] } })
    const shown = unpack(limited.credential)
    const [[, , salt]] = shown.openings
    for (const openings of [undefined, [], [['provide', '*', salt]], [['call', 'ocr', salt]]]) {
      const { limits } = gate.admit(limited.principal.id, pack({ ...shown, openings }))
      assert.deepEqual(limits, { provide: [], call: [] })
    }
  })

  it('makes no other principal out of junk or an altered credential', () => {
    holds([fc.oneof(junk, mutated(fc.constant(bo.credential)))], (credential) => {
      const verdict = gate.admit(bo.principal.id, credential)
      if (verdict !== 'invalid') assert.deepEqual(verdict, bo.principal)
    })
    assert.deepEqual(verdictOn(bo), bo.principal)
  })
})
