import assert from 'node:assert/strict'
import fc from 'fast-check'
import { Artifacts, partsOf, valueOf } from '../../dist/node/a2a/wire.js'

describe("A2A's parts and artifacts", () => {
  it('gives any value back from its parts', () => {
    const values = fc.oneof(fc.jsonValue(), fc.string(), fc.uint8Array())
    fc.assert(
      fc.property(values, (value) => assert.deepEqual(valueOf(partsOf(value)), value)),
      { seed: 1 }
    )
  })

  it('brings a reader that missed any updates level with one that saw them all', () => {
    const artifact = fc.record({
      artifactId: fc.constantFrom('a', 'b'),
      parts: fc.array(fc.record({ text: fc.string() }))
    })
    const updates = fc.array(fc.record({ artifact, append: fc.boolean(), isMissed: fc.boolean() }))
    const byId = ({ all }) => Object.fromEntries(all.map(({ artifactId, parts }) => [artifactId, parts]))
    fc.assert(
      fc.property(updates, (all) => {
        const [whole, relay, reader] = [new Artifacts(), new Artifacts(), new Artifacts()]
        for (const update of all) for (const one of update.isMissed ? [whole] : [whole, relay, reader]) one.add(update)
        for (const update of relay.catchUp(whole.all)) reader.add(update)
        assert.deepEqual(byId(reader), byId(whole))
        assert.deepEqual(relay.catchUp(whole.all), [])
      }),
      { seed: 1 }
    )
  })
})
