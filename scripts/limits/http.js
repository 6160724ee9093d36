import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { serveHttp } from '../../dist/node/http/server.js'
import { Client, SETTINGS } from '../../test/http/client.js'
import { all, held, inTurn, KiB, padded, plateau, refusalOf, refused } from './parts.js'

/** Gives `attempt` a way to make requests of the caller's API. Each rejects with its status as the code, or is left open. */
const overHttp = (attempt) => async (size, nodes) => {
  const client = new Client((await serveHttp(nodes.caller, SETTINGS, { home: nodes.team.home, warn() {} })).url)
  return attempt(size, async (...request) => {
    const [response] = await once(client.open(...request), 'response')
    const { statusCode: code } = response
    if (code >= 400) throw refusalOf(code, JSON.parse(await text(response)).detail)
  })
}

export const httpTrials = {
  'HTTP: a body, in MiB': refused(
    [24, 512],
    413,
    /24 MiB/,
    overHttp((size, request) => request('POST', '/v1/call/echo', { raw: padded('1', size) }))
  ),
  'HTTP: headers, in KiB': refused(
    [63, 1024],
    431,
    /64 KiB/,
    overHttp((size, request) => request('POST', '/v1/call/echo', { headers: { padding: 'p'.repeat(size * KiB) } }))
  ),
  'HTTP: digits of an integer': refused(
    [10_000, 2e7],
    413,
    /10000 digits/,
    overHttp((size, request) => request('POST', '/v1/call/echo', { raw: '7'.repeat(size) }))
  ),
  'HTTP: waitMs, in minutes': refused(
    [5, 600],
    400,
    /waitMs.*(300000|5 minutes)/,
    overHttp((size, request) => request('POST', `/v1/send/echo?waitMs=${size * 60_000}`))
  ),
  'HTTP: open streams': refused(
    [4096, 8192],
    429,
    /4096 open streams/,
    overHttp((size, request) => {
      const stream = () =>
        request('POST', '/v1/call/absent?waitForProvider=true', { headers: { accept: 'text/event-stream' } })
      return inTurn(size / 128, () => all(128, stream))
    })
  ),
  'HTTP: callbacks posted at once': held(
    [16, 500],
    16,
    overHttp(async (size, request) => {
      let posted = 0
      const receiver = createServer(() => posted++)
      await once(receiver.listen(0, '127.0.0.1'), 'listening')
      await all(size, () => request('POST', `/v1/send/echo?callback=http://127.0.0.1:${receiver.address().port}/`))
      return plateau(() => posted)
    })
  )
}
