// Servers that answer pings well and calls badly. `npm run conformance` runs this.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { McpTeam, textOf, unruly } from './team.js'

const LOST = { code: 'UNREACHABLE', outcome: 'unknown' }

describe('reach bridge mcp, given junk', () => {
  let team
  before(async () => (team = await new McpTeam().start()))
  after(() => team.remove())

  describe('by a program', () => {
    before(() => team.apply({ j: { command: unruly(), hangTimeout: '700ms' } }))

    for (const [line, message] of [
      ['Traceback: no such row', /no answer for 700ms: "Traceback: no such row"/],
      ['{"jsonrpc":"2.0","error":{"code":-32700,"message":"Parse error"}}', /Parse error/],
      ['{"jsonrpc":"2.0","id":99999,"result":{}}', /99999/],
      ["{'jsonrpc': '2.0', 'id': 3, 'result': None}", /not MCP on its standard output.*None/]
    ]) {
      it(`ends a call that gets only ${line}`, async () => {
        await assert.rejects(team.call('j.emit', { line }), { ...LOST, message })
        assert.match(textOf(await team.call('j.pid')), /^\d+$/)
      })
    }

    it('leaves their time to a call that logs as it works, and to one that waits for its caller', async () => {
      let chatter
      const onAsk = () => (chatter = team.call('j.chatter', { ms: 1500 })).then(() => ({ action: 'accept' }))
      assert.equal(textOf(await team.call('j.ask', {}, { onAsk })), 'accept')
      assert.equal(textOf(await chatter), 'done')
    })

    it('bears with one that echoes requests and answers notifications', async () => {
      await team.apply({ e: { command: unruly('--echo'), required: true } })
      await team.bridges.started()
      assert.equal(textOf(await team.call('e.count', { count: 1 })), '1')
    })
  })

  describe('over HTTP', () => {
    const [KEY, PASSWORD] = ['key-in%2Fthe-query', 'pass@word-1']
    const results = {
      initialize: {
        protocolVersion: '2025-11-25',
        capabilities: { tools: {} },
        serverInfo: { name: 'h', version: '1' }
      },
      ping: {},
      'tools/list': { tools: [{ name: 'give', inputSchema: { type: 'object' } }] }
    }
    const server = createServer(async (request, response) => {
      const { method: verb, url, headers } = request
      const login = atob(headers.authorization?.slice('Basic '.length) ?? '')
      const echo = `${url} ${decodeURIComponent(url)} ${headers.authorization} ${login}`
      if (url.startsWith('/login')) return response.end(`<h1>Log in</h1> ${echo}`)
      if (login !== `ada:${PASSWORD}` || url !== `/mcp?key=${KEY}`) return response.writeHead(404).end(`No ${echo}`)
      if (verb !== 'POST') return response.writeHead(405).end()
      const { id, method, params } = await json(request)
      if (id === undefined) return response.writeHead(202).end()
      const reply = results[method] ? { result: results[method] } : { error: { code: -32601, message: 'Not found' } }
      const usual = { body: JSON.stringify({ jsonrpc: '2.0', id, ...reply }) }
      const { status = 200, type = 'application/json', body, times = 1, isOpen } = params?.arguments ?? usual
      response.writeHead(status, { 'content-type': type }).write(body.replace('ECHO', echo).repeat(times))
      if (!isOpen) response.end()
    })
    const urlOf = (path) => `http://ada:${encodeURIComponent(PASSWORD)}@127.0.0.1:${server.address().port}${path}`
    const hasNoKey = (text) => assert.doesNotMatch(text, /the-query|word-1|YWRh/)

    before(async () => {
      await once(server.listen(0, '127.0.0.1'), 'listening')
      await team.apply({ h: { url: urlOf(`/mcp?key=${KEY}`), hangTimeout: '700ms' } })
    })
    after(() => server.close().closeAllConnections())

    const type = 'text/event-stream'
    for (const [fault, input, message] of [
      ['a page', { type: 'text/html', body: '<h1>Log in</h1> ECHO' }, /200 and "<h1>Log in/],
      ['an empty batch', { body: '[]' }, /200 and "\[\]"/],
      ['another id', { body: '{"jsonrpc":"2.0","id":99999,"result":{}}' }, /99999/],
      ['a bare 202', { status: 202, body: '' }, /202/],
      ['a 500', { status: 500, body: 'Failed: ECHO' }, /500: Failed: \/mcp/],
      ['junk on a stream that stays open', { type, body: 'data: oops\n\n', isOpen: true }, /no answer for 700ms.*oops/],
      ['JSON that is no message', { type, body: 'data: {}\n\n', isOpen: true }, /no answer for 700ms/],
      ['junk on a stream that ends', { type, body: 'data: oops\n\n' }, /ended with no answer.*oops/],
      ['an endless body', { body: 'x', times: 26e6, isOpen: true }, /over the limit/],
      ['an endless event', { type, body: 'data: ', times: 5e6, isOpen: true }, /over the limit/]
    ]) {
      it(`ends a call that gets ${fault}`, async () => {
        const calling = team.call('h.give', input)
        await assert.rejects(calling, { ...LOST, message })
        await calling.catch((error) => hasNoKey(error.message + team.logged.join('\n')))
      })
    }

    for (const [path, message] of [
      ['/other', /404: No \/other/],
      ['/login', /not MCP: "<h1>Log in/]
    ]) {
      it(`fails to start with the words of ${path}, less the keys in its URL`, async () => {
        const bridges = team.bridgesOn(team.node)
        await team.apply({ wrong: { url: urlOf(`${path}?key=${KEY}`), required: true } }, bridges)
        await assert.rejects(bridges.started(), message)
        await bridges.started().catch((error) => hasNoKey(error.message))
      })
    }
  })
})
