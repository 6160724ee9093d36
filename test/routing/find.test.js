import assert from 'node:assert/strict'
import fc from 'fast-check'
import { errorOf, never, SECOND, startTeam } from '../delivery/team.js'

const OFFERS = {
  'invoice.verify': { description: 'Checks the totals of an invoice', aliases: ['auditBill'] },
  'invoice.pay': { description: 'Pays an invoice by bank transfer', tags: { region: 'emea' } },
  PDFReader: { description: 'Extracts text from documents' },
  'translate.en-zh': { description: 'Translates English into Chinese' },
  'translate.zh-en': { description: 'Translates Chinese into English' },
  queryOrder: { description: '查询订单的物流状态' },
  退款申请: { description: '为已付款的订单提交退款申请' }
}

async function startShop(options) {
  const team = await startTeam(options)
  for (const [name, offer] of Object.entries(OFFERS)) await team.provide(team.worker, name, offer, () => name)
  team.names = async (...search) => (await team.run(team.caller.node.find(...search))).map(({ name }) => name)
  team.refuses = async (intent, message, callOptions) => {
    const calling = team.caller.node.call({ intent }, 1, callOptions)
    return (await team.fails(calling, 'NO_PROVIDER', 'not-run', message)).details.candidates?.map(({ name }) => name)
  }
  return team
}

describe('find', () => {
  let team
  before(async () => (team = await startShop()))

  const FIRSTS = {
    'checking invoices': 'invoice.verify',
    'audit bill': 'invoice.verify',
    EMEA: 'invoice.pay',
    'pdf reader': 'PDFReader',
    pdfreader: 'PDFReader',
    ｐｄｆ: 'PDFReader',
    docum: 'PDFReader',
    docments: 'PDFReader',
    'translate.zh-en': 'translate.zh-en',
    query_order: 'queryOrder',
    帮我查一下物流: 'queryOrder',
    我要退款: '退款申请'
  }
  for (const [query, first] of Object.entries(FIRSTS))
    it(`puts ${first} first for "${query}"`, async () => assert.equal((await team.names(query))[0], first))

  it('gives nothing for what nobody does, and keeps to its limit', async () => {
    for (const query of ['weather', 'the', '?!', '天气', 'constructor']) assert.deepEqual(await team.names(query), [])
    assert.deepEqual(await team.names('pay an invoice', { limit: 1 }), ['invoice.pay'])
    await team.fails(team.caller.node.find('x'.repeat(5000)), 'TOO_LARGE', 'not-run', /4096/)
    await team.fails(team.caller.node.find('x', { limt: 1 }), 'INVALID_OPTION', 'not-run', /"limit"/)
  })

  it('answers any text, and after any changes as a node does that has seen none of them', async () => {
    const { node } = team.worker
    const text = fc
      .array(fc.constantFrom('pay', 'bill', '订单', 'x_Y', ' ', '\ud83d', '__proto__'))
      .map((bits) => bits.join(' '))
    const handles = new Map()
    const changes = fc.sample(fc.tuple(fc.constantFrom('a', 'b.pay', 'c'), fc.option(text, { freq: 3 }), text), {
      seed: 1,
      numRuns: 30
    })
    for (const [name, given, query] of changes) {
      const description = given?.replaceAll('\ud83d', '')
      if (given === null) handles.get(name)?.withdraw()
      if (given === null) handles.delete(name)
      else if (handles.has(name)) handles.get(name).update({ description })
      else handles.set(name, node.provide(name, { description }, never))
      await team.world.advance(100)
      await team.names(query)
    }
    const fresh = await team.start('fresh')
    for (const query of ['pay', 'bill 订单', 'proto y']) {
      const [seasoned, expected] = await team.run(
        Promise.all([team.caller, fresh].map((each) => each.node.find(query)))
      )
      assert.deepEqual(seasoned, expected)
      assert.notEqual(expected.length, 0)
    }
  })
})

describe('lookalikes', () => {
  it('are pointed out, and never get the call', async () => {
    const team = await startShop({ workers: 2 })
    const { node } = team.caller
    const error = await team.fails(node.call('query_order'), 'NO_PROVIDER', 'not-run', /spelled "queryOrder"/)
    assert.deepEqual([error.details.nearest[0], team.runs], ['queryOrder', []])

    const other = await team.provide(team.workers[1], 'query_order', { version: '2.0.0' }, never)
    const warnings = async () => (await team.run(node.find('queryOrder')))[0].warnings
    assert.match((await warnings()).join(), /^"queryOrder" is also spelled "query_order"/)
    other.update({ aliases: ['queryOrder'], input: { type: 'string' } })
    await team.world.advance(100)
    const differing = [
      'The providers of "queryOrder" differ in their input schemas: "worker1" against "worker2" 2.0.0.'
    ]
    assert.deepEqual(await warnings(), differing)
    assert.match((await team.run(node.explain('queryOrder'))).notes.join(), /differ in their input schemas/)
  })

  it('do not include schemas that differ only in the order of their keys', async () => {
    const team = await startTeam({ workers: 2 })
    await team.provideWork(team.workers[0], { input: { type: 'number', minimum: 1 } })
    await team.provideWork(team.workers[1], { input: { minimum: 1, type: 'number' } })
    assert.equal((await team.run(team.caller.node.find('work')))[0].warnings, undefined)
  })
})

describe("a peer's schema", () => {
  it('is left out if it is nested past the limit, and its capability is still found', async () => {
    const team = await startTeam({ workers: 1 })
    const nested = JSON.parse('['.repeat(200) + ']'.repeat(200))
    await team.provideWork(team.workers[0], { input: { examples: nested }, output: { type: 'number' } })
    const [{ name, input, output }] = await team.run(team.caller.node.find('work'))
    assert.deepEqual({ name, input, output }, { name: 'work', input: undefined, output: { type: 'number' } })
  })
})

describe('an intent', () => {
  let team
  before(async () => (team = await startShop({ workers: 2 })))

  it('leads a call, a task, a nested call and `explain` to the clear winner', async () => {
    const { node } = team.caller
    assert.equal(await team.call({ intent: 'check this invoice' }), 'invoice.verify')
    assert.equal(await team.call({ intent: 'validate the invoice totals for Acme' }), 'invoice.verify')
    const task = await team.run(node.send({ intent: '帮我查询订单' }))
    assert.equal(await team.run(task.result()), 'queryOrder')
    node.provide('outer', (_, ctx) => ctx.call({ intent: 'please pay the invoice' }))
    assert.equal(await team.call('outer'), 'invoice.pay')
    assert.equal((await team.run(node.explain({ intent: 'extract text' }))).capability, 'PDFReader')
  })

  it('is refused with the candidates when there is no clear winner', async () => {
    const runs = team.runs.length
    const both = ['translate.en-zh', 'translate.zh-en']
    assert.deepEqual(await team.refuses('translate English to Chinese', /could mean several/), both)
    assert.equal((await team.refuses('delete this invoice', /does not mention "delete"/)).length, 2)
    await team.refuses('reverse the invoice bank transfer', /does not mention "reverse"/)
    await team.refuses('invoice bank transfer reversal', /does not mention "reversal"/)
    await team.refuses('撤回已付款订单的退款申请', /does not mention "撤回"/)
    assert.deepEqual(await team.refuses('book a flight', /No capability matches/), [])
    await team.refuses('check this invoice', /No capability matches/, { to: 'worker2' })
    assert.equal(team.runs.length, runs)
  })

  it('does not go to a capability for what its description denies', async () => {
    await team.provide(team.worker, 'memo.draft', { description: 'Drafts a memo, but doesn’t circulate it' }, never)
    await team.provide(
      team.worker,
      'memo.list',
      { description: 'Lists memos that are not signed. 不会销毁备忘录' },
      never
    )
    for (const intent of ['circulate the memo', 'list signed memos', '销毁备忘录'])
      assert.match((await team.refuses(intent, /does not mention/))[0], /^memo/)
    assert.equal(await team.run(team.caller.node.resolveIntent('list memos that are not signed')), 'memo.list')
  })

  it('takes its input as it was at the call, and waits for a provider', async () => {
    const input = { seat: 1 }
    const calling = team.caller.node.call({ intent: 'book a seat' }, input)
    input.seat = 2
    await team.world.advance(SECOND)
    await team.provide(team.worker, 'seat.book', {}, (run) => run.input)
    assert.deepEqual(await team.run(calling), { seat: 1 })
  })

  it('keeps its words out of the metrics when its input is refused', async () => {
    const { node } = team.caller
    await team.fails(node.call({ intent: 'pay Ada Lovelace' }, new Date()), 'INVALID_INPUT', 'not-run')
    const metrics = JSON.stringify(await team.run(node.metrics()))
    assert.deepEqual([metrics.includes('Lovelace'), metrics.includes('(intent)')], [false, true])
  })

  it('never goes to the second best because the best is not ready', async () => {
    await team.provide(team.worker, 'invoice.print', { ready: false }, never)
    await team.refuses('print an invoice', /"invoice.print".*not ready/)
  })

  it('heeds its signal, and refuses wrong options', async () => {
    const { node } = team.caller
    const stop = new AbortController()
    const canceled = errorOf(node.call({ intent: 'fly' }, 1, { signal: stop.signal, waitForProvider: true }))
    await team.world.advance(5 * SECOND)
    stop.abort()
    assert.equal((await team.run(canceled)).code, 'CANCELED')
    await team.refuses('fly', /No capability/, { timeoutMs: 300, waitForProvider: true })
    for (const call of [
      [{ intent: ' ' }],
      [{ intent: 7 }],
      [{ intent: 'pay', to: 'x' }],
      [{ intent: 'pay' }, 1, { affinity: 'a' }]
    ])
      await team.fails(node.call(...call), 'INVALID_OPTION', 'not-run')
  })

  it('with a repeated key gives the first result, though a better match has come and the caller restarted', async () => {
    const repeat = () => team.call({ intent: 'check totals' }, 1, { key: 'k' })
    assert.equal(await repeat(), 'invoice.verify')
    await team.provide(team.workers[1], 'checkTotals', {}, () => 'newcomer')
    await team.caller.restart()
    const runs = team.runs.length
    assert.deepEqual([await repeat(), team.runs.length], ['invoice.verify', runs])
    assert.equal(await team.call({ intent: 'check totals' }), 'newcomer')
  })
})
