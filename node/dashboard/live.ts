/** The stream that keeps a page up to date. */
import { z } from 'zod'
import { messageOf } from '../failure.ts'
import type { HttpApi, Request } from '../http/api.ts'
import { HttpProblem } from '../http/problems.ts'
import { readQuery } from '../http/requests.ts'
import { EventStream, frameOf, SSE_TYPE } from '../http/sse.ts'
import { listNameSchema } from './lists.ts'
import { Poller } from './poller.ts'
import type { Detail, TeamView } from './view.ts'

export const MOST_PAGES = 32

const query = z.strictObject({
  list: listNameSchema.optional().describe('A list to gather from every node.'),
  capability: z.string().max(300).optional().describe("Plot this capability, in place of the team's total.")
})

export function liveRoute({ admit, app, closing, node, onClose, route, warn }: HttpApi): void {
  const poller = new Poller(node, (error) => warn(`The dashboard could not read the team: ${messageOf(error)}`))
  const frames = new WeakMap<TeamView, string>()
  const streams = new Set<EventStream>()
  onClose(() => {
    poller.close()
    for (const stream of streams) stream.drop()
  })

  // So that an operator sees at once what an action has changed.
  app.addHook('onResponse', (request, reply, done) => {
    const { to } = (request as Request).query ?? {}
    if (request.method === 'POST' && reply.statusCode < 300 && typeof to === 'string') poller.hurry(to)
    done()
  })

  route({
    method: 'GET',
    path: '/dashboard/live',
    operationId: 'watchTeam',
    tag: 'dashboard',
    summary: 'The whole team, every two seconds',
    query,
    responses: { 200: { description: 'For the page.', media: { [SSE_TYPE]: '`team`, then `detail`' } } },
    handle(request, reply) {
      const wanted = readQuery(query, request)
      if (poller.watching >= MOST_PAGES || closing.aborted)
        throw new HttpProblem(429, 'BUSY', `The dashboard serves at most ${MOST_PAGES} pages at once. Close one.`)
      const stream = new EventStream(reply)
      let backlog: Promise<unknown> | undefined
      const show = (view: TeamView, detail: Detail) => {
        // A stream must not outlast its token.
        admit(request.headers).catch(() => stream.drop())
        // Each view is whole, so a slow page just misses some.
        if (backlog) return
        if (!frames.has(view)) frames.set(view, frameOf('team', view))
        backlog = stream.write(frames.get(view) + frameOf('detail', detail))?.then(() => (backlog = undefined))
      }
      const stop = poller.watch({ ...wanted, show })
      streams.add(stream)
      void stream.closed.then(stop).then(() => streams.delete(stream))
    }
  })
}
