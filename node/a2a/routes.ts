/** An agent card and an endpoint for each capability, since an A2A message cannot name a skill. */
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { z } from 'zod'
import type { HttpApi, Request } from '../http/api.ts'
import { sendJson } from '../http/body.ts'
import { HttpProblem } from '../http/problems.ts'
import { headerOf, nameOf } from '../http/requests.ts'
import { SSE_TYPE } from '../http/sse.ts'
import { cardOf, Descriptions } from './card.ts'
import type { A2aServer } from './server.ts'

const CARD_PATH = '/.well-known/agent-card.json'
const PARSE_ERROR = -32700
const tag = 'a2a'

function urlOf(request: Request, capability: string): string {
  const scheme = headerOf(request, 'x-forwarded-proto') === 'https' ? 'https' : 'http'
  return `${scheme}://${request.headers.host}/a2a/${capability.split('/').map(encodeURIComponent).join('/')}/`
}

export async function a2aRoutes(api: HttpApi, maxUnfinished = 10_000): Promise<void> {
  const { app, node } = api
  const folder = join(node.dir!, 'a2a')
  const descriptions = new Descriptions(node)
  let opening: Promise<A2aServer> | undefined
  function open(): Promise<A2aServer> {
    api.closing.throwIfAborted()
    opening ??= Promise.all([import('./server.ts'), import('./tracker.ts')]).then(
      async ([{ A2aServer }, { Tracker }]) =>
        new A2aServer(await Tracker.open(api, folder, maxUnfinished), descriptions)
    )
    opening.catch(() => (opening = undefined))
    return opening
  }
  api.onClose(async () => (await opening?.catch(() => undefined))?.close())

  async function fullCard(request: Request, capability: string): Promise<object> {
    const info = await descriptions.of(capability)
    if (info) return cardOf(capability, urlOf(request, capability), info)
    throw new HttpProblem(404, 'NO_PROVIDER', `No agent provides ${JSON.stringify(capability)}.`)
  }

  api.describe({
    method: 'GET',
    path: `/a2a/{capability}${CARD_PATH}`,
    operationId: 'a2aCard',
    tag,
    summary: "A capability's A2A agent card",
    description: 'Without the token it says only how to get in.',
    access: 'public',
    responses: { 200: { description: 'The card.', schema: z.looseObject({}) } }
  })
  app.get('/a2a/*', { config: { access: 'public' } }, async (given, reply) => {
    const request = given as Request
    const path = nameOf(request)
    if (!path.endsWith(CARD_PATH)) {
      const advice = `A card is at /a2a/<capability>${CARD_PATH}. Give a client /a2a/<capability>/, with the last slash.`
      throw new HttpProblem(404, 'NOT_FOUND', advice)
    }
    const capability = path.slice(0, -CARD_PATH.length)
    if (request.headers.authorization === undefined) {
      sendJson(reply, cardOf(capability, urlOf(request, capability)))
    } else {
      await api.admit(request.headers)
      sendJson(reply, await fullCard(request, capability))
    }
    return reply
  })

  api.describe({
    method: 'POST',
    path: '/a2a/{capability}',
    operationId: 'a2a',
    tag,
    summary: 'A capability as an A2A agent',
    headers: { 'A2A-Version': 'Must be 1.0.' },
    body: z.looseObject({}).describe('A JSON-RPC request.'),
    responses: {
      200: {
        description: 'A JSON-RPC response.',
        schema: z.looseObject({}),
        media: { [SSE_TYPE]: 'One in each event.' }
      }
    }
  })
  app.post('/a2a/*', {
    errorHandler(error, _request, reply) {
      if (!(error instanceof HttpProblem) || error.code !== 'INVALID_JSON') throw error
      sendJson(reply.code(200), { jsonrpc: '2.0', id: null, error: { code: PARSE_ERROR, message: error.message } })
    },
    async handler(given, reply) {
      const request = given as Request
      const capability = nameOf(request).replace(/\/$/, '')
      await (await open()).serve(capability, () => fullCard(request, capability), request, reply)
      return reply
    }
  })

  // Tasks of an earlier run are followed from the start. Otherwise the SDK is loaded by the first request.
  if (existsSync(folder)) await open()
}
