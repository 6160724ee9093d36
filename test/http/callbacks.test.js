import assert from 'node:assert/strict'
import { EventEmitter, once } from 'node:events'
import { readdirSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { Webhook } from 'standardwebhooks'
import { assertProblem, eventually, SECRET, Served, SETTINGS } from './client.js'

describe('callbacks', () => {
  const served = new Served()
  const receiver = new EventEmitter()
  const server = createServer(async (request, response) => {
    const [body, { headers }] = [await text(request), request]
    const verify = (secret = SECRET) => new Webhook(secret).verify(body, headers)
    receiver.emit('post', { id: headers['webhook-id'], verify, answer: (status) => response.writeHead(status).end() })
  })
  let url

  const nextPost = async () => (await once(receiver, 'post'))[0]
  const send = (capability, headers, to = url) => served.post(`/v1/send/${capability}?callback=${to}`, 7, headers)
  const owed = () => readdirSync(join(served.node.dir, 'callbacks'))
  const settled = () => eventually(() => owed().length === 0)

  before(async () => {
    await once(server.listen(0, '127.0.0.1'), 'listening')
    url = `http://127.0.0.1:${server.address().port}/hook`
    await served.start()
  })
  after(async () => {
    await served.remove()
    server.close().closeAllConnections()
  })

  it('are signed, tried again under one id, and not doubled by a repeated key', async () => {
    const sent = await Promise.all([1, 2].map(() => send('later', { 'idempotency-key': 'k' })))
    assert.deepEqual([sent[0].status, sent[1].body, owed().length], [202, sent[0].body, 1])
    served.node.provide('later', (input) => input + 1)
    const first = await nextPost()
    const { type, data } = first.verify()
    assert.deepEqual([type, data.id, data.result], ['task.done', sent[0].body.id, 8])
    first.answer(500)
    const second = await nextPost()
    assert.deepEqual([second.id, second.verify()], [first.id, first.verify()])
    assert.match(served.warnings.pop(), /will be tried again: it answered 500/)
    second.answer(204)
    await settled()
  })

  it('outlast a restart, whether or not the task had ended, as do the places in its stream', async () => {
    served.node.provide('steps', async (_input, ctx) => {
      for (const step of [1, 2]) await ctx.progress(step)
    })
    const [unanswered, { body: ended }] = await Promise.all([nextPost(), send('steps')])
    const stream = await served.stream('GET', `${ended.url}/events`)
    const [, { id: after }] = [await stream.next(), await stream.next()]
    const { body: waiting } = await send('afterwards')
    const waits = served.post('/v1/send/nobody?waitMs=60000')
    await eventually(async () => (await served.node.tasks({ capability: 'nobody' })).length)
    await served.stop()
    assert.equal((await waits).status, 202)

    const [repeated] = await Promise.all([nextPost(), served.start()])
    assert.deepEqual([repeated.id, repeated.verify().data], [unanswered.id, unanswered.verify().data])
    repeated.answer(200)
    const rest = await (await served.stream('GET', `${ended.url}/events`, { after })).rest()
    assert.deepEqual(rest.flat(), ['progress', 2, 'result', null])
    served.node.provide('afterwards', () => 'at last')
    const post = await nextPost()
    assert.deepEqual([post.verify().data.id, post.verify().data.result], [waiting.id, 'at last'])
    post.answer(200)
    await settled()
  })

  it('tell of each death under an id of its own, with every secret, until the receiver says 410', async () => {
    const secrets = [SECRET, `whsec_${Buffer.alloc(32, 9).toString('base64')}`]
    const webhookSecretFile = join(served.team.folder, 'secrets')
    writeFileSync(webhookSecretFile, secrets.join('\n'))
    await served.server.reload({ ...SETTINGS, webhookSecret: undefined, webhookSecretFile })
    served.node.provide('fails', () => Promise.reject(new Error('No.')))
    const [first, { body }] = await Promise.all([nextPost(), send('fails')])
    first.answer(410)
    await settled()
    const [second] = await Promise.all([nextPost(), served.post(`/v1/dead/${body.id}/replay?callback=${url}`)])
    second.answer(200)
    assert.notEqual(second.id, first.id)
    for (const { type, data } of secrets.map(second.verify))
      assert.deepEqual([type, data.problem.code], ['task.dead', 'HANDLER_FAILED'])
  })

  it('are refused, with no task made, unless they go to loopback or a listed origin', async () => {
    // The test's own receiver, under a name that is not on the list.
    const elsewhere = url.replace('127.0.0.1', '[::ffff:127.0.0.1]')
    assertProblem(await send('refused', {}, elsewhere), 400, 'INVALID_OPTION', /callbackOrigins/)
    assertProblem(await send('refused', {}, 'not-a-url'), 400, 'INVALID_OPTION', /http or https/)
    assert.deepEqual(await served.node.tasks({ capability: 'refused' }), [])
    await served.server.reload({ ...SETTINGS, callbackOrigins: [new URL(elsewhere).origin] })
    assert.equal((await send('never-provided', {}, elsewhere)).status, 202)
  })
})
