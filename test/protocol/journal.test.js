import assert from 'node:assert/strict'
import { setImmediate as turn } from 'node:timers/promises'
import { Journal, under } from '../../dist/src/protocol/journal.js'

/** A store whose writes end when the test says. */
function createHeldStore() {
  const writes = []
  const write = (changes, { sync }) => new Promise((resolve, reject) => writes.push({ changes, sync, resolve, reject }))
  return { writes, write, get: async () => 'from the store' }
}

const [one, two] = [Uint8Array.of(1), Uint8Array.of(2)]

describe('Journal', () => {
  it('puts all that waits for one batch into the next, synced if any of it asks', async () => {
    const store = createHeldStore()
    const journal = new Journal(store)
    void journal.write([['first', one]], { sync: false })
    await turn()
    void journal.write([['a', one]], { sync: true })
    void journal.write(
      [
        ['a', two],
        ['b', undefined]
      ],
      { sync: false }
    )
    await turn()
    assert.equal(store.writes.length, 1)
    store.writes[0].resolve()
    await turn()
    assert.deepEqual(store.writes[1].changes, [
      ['a', one],
      ['a', two],
      ['b', undefined]
    ])
    assert.deepEqual(
      store.writes.map(({ sync }) => sync),
      [false, true]
    )
  })

  it('reads a key only once its write has ended, and carries on after one fails', async () => {
    const store = createHeldStore()
    const journal = new Journal(store)
    const writing = journal.write([['a', one]], { sync: true })
    const reading = journal.get('a')
    assert.equal(await Promise.race([reading, turn()]), undefined)
    store.writes[0].reject(new Error('full'))
    await assert.rejects(writing, /full/)
    assert.equal(await reading, 'from the store')
    const again = journal.write([['a', two]], { sync: true })
    await turn()
    store.writes[1].resolve()
    await again
  })

  it('bounds a prefix', () => assert.deepEqual(under('team/keys/'), { from: 'team/keys/', before: 'team/keys0' }))
})
