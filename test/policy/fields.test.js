import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import fc from 'fast-check'
import { screenValue } from '../../dist/src/policy/fields.js'
import { ANSWER, CONTROL } from '../../dist/src/protocol/envelopes.js'
import { decodeValue, encodeValue } from '../../dist/src/protocol/values.js'
import { startPartners } from '../federation/teams.js'
import { SECOND, startGovernedTeam, withPolicyMoves } from './team.js'

const PERSON = { name: 'Ada', ssn: 'secret' }
const SEEN = { name: 'Ada' }
const STRIP = { allow: 'person', strip: 'ssn' }

function screened(value, rule) {
  const body = screenValue(encodeValue(value), rule)
  return body ? decodeValue(body) : 'withheld'
}

describe("a policy's fields", () => {
  let team
  const provide = (handler, options = {}) => team.provide(team.worker, 'person', options, handler)

  it('follow paths through lists, from the top for `only` and from any depth for `strip`', () => {
    const order = { id: 1n, note: 'x', items: [{ sku: 'a', cost: { net: 1, tax: 2 } }], by: { id: 2, card: null } }
    assert.deepEqual(screened(order, { only: ['id', 'items.sku', 'note.text'] }), { id: 1n, items: [{ sku: 'a' }] })
    assert.deepEqual(screened(order, { only: ['*.id'], strip: ['items'] }), { by: { id: 2 } })
    assert.deepEqual(screened([order], { strip: ['id', 'cost.net', 'by.*'] }), [
      { note: 'x', items: [{ sku: 'a', cost: { tax: 2 } }], by: {} }
    ])
    for (const bare of ['text', 7, new Uint8Array(1), [{}, 'text']])
      for (const rule of [{ strip: ['a'] }, { only: ['a'] }]) assert.equal(screened(bare, rule), 'withheld')
    assert.equal(screened(undefined, { only: ['a'] }), undefined)
  })

  it('take out the named field wherever it is, and nothing else', () => {
    const { tree } = fc.letrec((tie) => ({
      tree: fc.dictionary(fc.constantFrom('a', 'ssn', '__proto__'), tie('value'), { maxKeys: 3 }),
      value: fc.oneof({ depthSize: 'small' }, fc.string(), tie('tree'), fc.array(tie('value'), { maxLength: 2 }))
    }))
    const property = (value) =>
      JSON.stringify(screened(value, { strip: ['ssn'] })) ===
      JSON.stringify(value, (key, field) => (key === 'ssn' ? undefined : field))
    fc.assert(fc.property(tree, property), { seed: 7 })
  })

  describe('in a team', () => {
    beforeEach(async () => (team = await startGovernedTeam()))

    for (const way of ['call', 'send']) {
      it(`cover the result, progress and questions of a ${way}, and withhold text`, async () => {
        await team.apply([STRIP])
        await provide(async ({ ctx }) => {
          for (const update of ['secret', PERSON, 'secret']) await ctx.progress(update)
          const unasked = await ctx.ask('Is it secret?').catch((error) => error.code)
          const answer = await ctx.ask(PERSON)
          await ctx.progress({ last: true })
          return { ...PERSON, unasked, answer }
        })
        const [updates, questions] = [[], []]
        const onAsk = (question) => (questions.push(question), 'yes')
        const id = way === 'send' && (await team.send('person', 0, { onAsk }))
        const onProgress = (update) => updates.push(update)
        const result = await (id ? team.result(id) : team.call('person', 0, { onAsk, onProgress }))
        assert.deepEqual(result, { ...SEEN, unasked: 'NO_ANSWER', answer: 'yes' })
        assert.deepEqual(id ? await team.updates(id) : updates, [SEEN, { last: true }])
        assert.deepEqual(questions, [SEEN])
      })
    }

    it("cover an error's details, and withhold its text and a result that is text", async () => {
      await team.apply([STRIP])
      await provide(({ input }) => {
        if (input) return 'secret'
        throw new ReachError('NO_FUNDS', 'secret', { details: PERSON, cause: new Error('secret'), final: true })
      })
      const error = await team.fails(team.caller.node.call('person'), 'NO_FUNDS', 'failed', /^(?!.*secret).*withheld/)
      assert.deepEqual([error.details, error.cause, error.final], [SEEN, undefined, true])
      await team.fails(team.caller.node.call('person', true), 'DENIED', 'failed', /no fields/)
    })

    it('cover a stored duplicate by the policy of the moment, even while nothing provides it', async () => {
      await provide(() => PERSON, { aliases: ['human'] })
      assert.deepEqual(await team.call('human', 0, { key: 'k' }), PERSON)
      await team.apply([STRIP])
      assert.deepEqual(await team.call('human', 0, { key: 'k' }), SEEN)
      team.worker.crash()
      await team.worker.restart()
      assert.deepEqual(await team.call('human', 0, { key: 'k' }), SEEN)
      await team.apply([])
      assert.deepEqual(await team.call('human', 0, { key: 'k' }), PERSON)
      assert.equal(team.runs.length, 1)
    })

    it('cover the stored updates of a task whose sender was away', async () => {
      await provide(async ({ ctx, sleep }) => (await sleep(SECOND), await ctx.progress(PERSON), PERSON))
      const id = await team.send('person')
      await team.started()
      team.caller.crash()
      await team.world.advance(2 * SECOND)
      await team.apply([STRIP])
      await team.caller.restart()
      assert.deepEqual([await team.result(id), await team.updates(id)], [SEEN, [SEEN]])
    })
  })

  it('hold for a caller that asks for its key under another capability, or as an open exchange', async () => {
    team = await startPartners(['person', 'harmless'])
    withPolicyMoves(team, team.acme.admin, team.acme.seed)
    await team.provide(team.billing, 'person', {}, ({ sleep }) => sleep(SECOND).then(() => PERSON))
    await team.provide(team.billing, 'harmless', {}, () => 0)
    await team.apply([STRIP])
    const rogue = await team.globex.rogue('spy')
    const link = await rogue.link(team.billing)
    const keyed = { key: `a-${'1'.repeat(32)}`, fingerprint: '2'.repeat(32) }
    link.request('person', 0, keyed)
    await team.started()
    for (const when of ['running', 'stored'])
      assert.deepEqual(decodeValue((await link.ask('harmless', 0, keyed)).body), SEEN, when)
    const again = await rogue.open(team.billing, 'link')
    again.say([
      [CONTROL, { kind: 'hello', incarnation: '9'.repeat(20), link: 1, open: [{ id: 1, session: 'x', ...keyed }] }]
    ])
    const answer = () => again.messages.flat().find(([kind]) => kind === ANSWER)
    await team.run(answer)
    assert.deepEqual(decodeValue(answer()[2]), SEEN)
  })
})
