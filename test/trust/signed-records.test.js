import assert from 'node:assert/strict'
import fc from 'fast-check'
import { pack, unpack } from '../../dist/src/protocol/codec.js'
import { limits } from '../../dist/src/protocol/limits.js'
import { openRecord, signRecord } from '../../dist/src/trust/signed-records.js'
import { holds, junk, mutated } from '../protocol/arbitraries.js'
import { member } from './members.js'

const offer = { name: 'invoice.verify', description: '', idempotent: true, concurrency: 4 }
const manifest = {
  kind: 'manifest',
  sequence: 1,
  incarnation: '0'.repeat(20),
  addresses: ['/ip4/127.0.0.1/tcp/4001'],
  tags: { region: 'eu' },
  weight: 1,
  offers: [offer],
  left: false
}

describe('a signed record', () => {
  const ada = member('ada')
  const { bytes } = signRecord(ada, manifest)
  const opened = (changes) => openRecord(signRecord(ada, { ...manifest, ...changes }).bytes)

  it('names its author, and outlives the buffer that it came in', () => {
    const received = Buffer.from(bytes)
    const record = openRecord(received)
    received.fill(0)
    assert.deepEqual(record, { author: ada.principal, body: manifest, bytes })
  })

  it("cannot be passed off as another member's", () => {
    const [, content, signature] = unpack(bytes)
    assert.equal(openRecord(pack([member('bo').credential, content, signature])), undefined)
  })

  it("cannot be passed on with the names in its author's limits sealed", () => {
    const limited = member('ada', { limits: { provide: [offer.name] } })
    const [credential, ...rest] = unpack(signRecord(limited, manifest).bytes)
    assert.deepEqual(openRecord(pack([credential, ...rest])).author.limits, { provide: [offer.name] })
    assert.equal(openRecord(pack([pack({ ...unpack(credential), openings: [] }), ...rest])), undefined)
  })

  it('is refused past its limits, or with an offer that no node may make', () => {
    const offers = (count, description = '') =>
      Array.from({ length: count }, (_, index) => ({ ...offer, name: `c${index}`, description }))
    assert.ok(opened({ offers: offers(limits.capabilitiesPerNode) }))
    assert.equal(opened({ offers: offers(limits.capabilitiesPerNode + 1) }), undefined)
    assert.equal(opened({ offers: offers(limits.manifestBytes / 1024, 'x'.repeat(1024)) }), undefined)
    assert.equal(opened({ offers: [offer, offer] }), undefined)
    assert.equal(opened({ offers: [{ ...offer, name: 'reach.status' }] }), undefined)
  })

  it('says nothing else when it is altered', () => {
    holds([fc.oneof(junk, mutated(fc.constant(bytes)))], (altered) => {
      const record = openRecord(altered)
      if (record) assert.deepEqual([record.author, record.body], [ada.principal, manifest])
    })
    assert.deepEqual(openRecord(bytes).body, manifest)
  })

  it('keeps the shape of a manifest, whatever a member signs', () => {
    holds(
      [fc.constantFrom(...Object.keys(manifest)), fc.jsonValue()],
      (field, value) => {
        const body = opened({ [field]: value })?.body
        if (body) assert.equal(body[field].constructor, manifest[field].constructor)
      },
      150
    )
  })
})
