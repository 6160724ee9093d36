import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { inspect } from 'node:util'
import { nodeOptionsSchema } from '../../dist/src/options.js'
import { checkOptions } from '../../dist/src/protocol/check-options.js'
import { assertBetween, never, SECOND, startTeam } from '../delivery/team.js'

const TOPICS = [/weather|rain|下雨/, /invoice|bill/, /verify|audit/, /pay|settle/]

/** Stands in for a model. `bias` is what all texts share, which in some models is a great deal. */
const vectorOf = (text, bias = 0.1) => [bias, ...TOPICS.map((topic) => Number(topic.test(text)))]

async function startWith(embed, names = ['weather.forecast', 'invoice.verify', 'invoice.pay']) {
  const team = await startTeam({ caller: { settings: { embed } } })
  for (const name of names) await team.provide(team.worker, name, {}, () => name)
  return team
}

describe('an `embed` function', () => {
  it('finds and routes by meaning, and is given each text once', async () => {
    const asked = []
    const team = await startWith((texts) => asked.push(...texts) && texts.map((text) => vectorOf(text)))
    const { node } = team.caller
    const found = async (query) => (await team.run(node.find(query))).map(({ name }) => name)
    assert.deepEqual(await found('明天下雨吗'), ['weather.forecast'])
    assert.deepEqual(await team.callAll(3, { intent: 'settle the bill' }), Array(3).fill('invoice.pay'))
    await team.fails(node.call({ intent: 'the bill' }), 'NO_PROVIDER', 'not-run', /several/)
    await team.fails(node.call('settle'), 'NO_PROVIDER', 'not-run')
    await team.provide(team.worker, 'rain.radar', {}, never)
    assert.deepEqual(await found('明天下雨吗'), ['rain.radar', 'weather.forecast'])
    assert.equal(new Set(asked).size, asked.length)
  })

  it('does not make the only capability win, with a model that finds everything alike', async () => {
    const team = await startWith((texts) => texts.map((text) => vectorOf(text, 2)), ['invoice.pay'])
    await team.fails(team.caller.node.call({ intent: 'will it rain' }), 'NO_PROVIDER', 'not-run')
    assert.equal(await team.call({ intent: 'settle the bill' }), 'invoice.pay')
  })

  const FAULTS = [
    [() => assert.fail('no model'), /no model/],
    [never, /no answer in 10000 ms/],
    [() => [], /one vector for each text/],
    [(texts) => texts.map(() => ['a']), /other than numbers/],
    [(texts) => texts.map(() => Array(texts.length).fill(1)), /dimensions after/]
  ]
  it('that fails is reported once, leaves the search by words, and is tried again', async () => {
    for (const [fault, message] of FAULTS) {
      let embed = fault
      const team = await startWith((texts) => embed(texts), ['invoice.pay'])
      const call = (intent) => team.call({ intent })
      assertBetween(await team.time(() => call('pay an invoice').then(() => call('pay'))), 0, 11 * SECOND)
      assert.deepEqual(
        team.seen('problem').map(({ error }) => [error.code, message.test(error.message)]),
        [['EMBED_FAILED', true]]
      )
      embed = (texts) => texts.map((text) => vectorOf(text))
      await team.world.advance(30 * SECOND)
      assert.equal(await call('settle the bill'), 'invoice.pay')
    }
  })
})

describe('an embeddings endpoint', () => {
  const apiKey = 'sk-very-secret'
  const embedOf = (embed) => checkOptions('createNode', nodeOptionsSchema, { embed }).embed
  let server, url, answer
  before(async () => {
    server = createServer(async (request, response) => answer(request, await json(request), response))
    await once(server.listen(0, '127.0.0.1'), 'listening')
    url = `http://127.0.0.1:${server.address().port}/v1`
  })
  after(() => server.close().closeAllConnections())

  it("is asked in OpenAI's form, and its vectors are put in order", async () => {
    for (const given of [url, `${url}/`, `${url}/embeddings`]) {
      let seen
      answer = ({ headers, url: path }, body, response) => {
        seen = [path, headers.authorization, body]
        const data = body.input.map((text, index) => ({ index, embedding: [text.length] }))
        response.end(JSON.stringify({ data: data.toReversed() }))
      }
      assert.deepEqual(await embedOf({ url: given, model: 'm', apiKey: `${apiKey}\n` })(['a', '订单'], {}), [[1], [2]])
      assert.deepEqual(seen, ['/v1/embeddings', `Bearer ${apiKey}`, { model: 'm', input: ['a', '订单'] }])
    }
  })

  it('keeps its key out of every error', async () => {
    const isClean = (message) => (error) => message.test(error.message) && !inspect(error).includes('secret')
    const stop = new AbortController()
    const embed = embedOf({ url: `${url}?token=secret`, model: 'm', apiKey })
    for (const [reply, message] of [
      [(response) => response.writeHead(401).end(`Wrong key: ${apiKey}`), /answered 401/],
      [(response) => response.writeHead(307, { location: `${url}/elsewhere` }).end(), /answered 307/],
      [(response) => response.end(apiKey), /not a list of embeddings/],
      [(response) => response.destroy(), /cannot be reached/],
      [() => stop.abort(), /cannot be reached/]
    ]) {
      answer = (_request, _body, response) => reply(response)
      await assert.rejects(embed(['a'], { signal: stop.signal }), isClean(message))
    }
    assert.throws(() => embedOf({ url, model: 'm', apiKey: 'sk\nsecret' }), isClean(/embed.apiKey/))
    assert.throws(() => embedOf({ url: url.replace('//', '//me:secret@'), model: 'm' }), isClean(/embed.url/))
    assert.throws(() => embedOf({ url: 'secret' }), isClean(/embed.url.*embed.model/))
  })
})
