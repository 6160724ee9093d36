import assert from 'node:assert/strict'
import { z } from 'zod'
import { never, SECOND, startTeam, times } from './team.js'

describe('capabilities', () => {
  let team, node
  beforeEach(async () => {
    team = await startTeam({ workers: 2 })
    node = team.caller.node
  })

  describe('with a schema', () => {
    it('refuses a bare shape, which would validate nothing', async () => {
      const { node } = (await startTeam()).worker
      assert.throws(() => node.provide('a', { input: { id: z.string() } }, () => {}), /z\.object/)
      assert.throws(() => node.provide('a', { input: { city: 'string' } }, () => {}), /no JSON Schema keyword/)
      for (const [name, input] of Object.entries({ a: {}, b: { description: 'any' }, c: true }))
        node.provide(name, { input }, () => {})
    })

    const invoice = {
      $id: 'urn:example:invoice',
      type: 'object',
      required: ['lines'],
      additionalProperties: false,
      properties: {
        lines: { type: 'array', items: { type: 'number' } },
        mail: { type: 'string', format: 'email' },
        next: { $ref: '#' }
      }
    }
    const schemas = {
      zod: z.strictObject({
        lines: z.array(z.number()),
        mail: z.email().optional(),
        get next() {
          return schemas.zod.optional()
        }
      }),
      'JSON Schema': invoice,
      'draft 7': { ...invoice, $schema: 'http://json-schema.org/draft-07/schema#' },
      'draft 2019-09': { ...invoice, $schema: 'https://json-schema.org/draft/2019-09/schema' },
      'draft 2020-12': { ...invoice, $schema: 'https://json-schema.org/draft/2020-12/schema' }
    }
    for (const [kind, schema] of Object.entries(schemas)) {
      it(`in ${kind} name the field that is wrong`, async () => {
        await team.provide(team.worker, 'check', { input: schema, output: schema }, ({ input }) => input.next ?? {})
        const wrong = [
          [{}, /input\.lines/],
          [{ lines: [1, 'two'] }, /input\.lines\[1\]/],
          [{ lines: [], mail: 'nobody' }, /input\.mail/],
          [{ lines: [], next: { lines: 1 } }, /input\.next\.lines/],
          [{ lines: [], extra: 1 }, /extra/]
        ]
        for (const [input, field] of wrong)
          await team.fails(node.call('check', input), 'INVALID_INPUT', 'not-run', field)
        assert.equal(team.runs.length, 0)
        await team.fails(node.call('check', { lines: [] }), 'INVALID_OUTPUT', 'failed', /output\.lines/)
        assert.deepEqual(await team.call('check', { lines: [], next: { lines: [1] } }), { lines: [1] })
      })
    }

    it('read a tuple by the rules of its draft', async () => {
      const tuples = {
        old: { $schema: 'http://json-schema.org/draft-07/schema', items: [{ const: 1 }] },
        new: { prefixItems: [{ const: 1 }] }
      }
      for (const [name, input] of Object.entries(tuples)) {
        await team.provide(team.worker, name, { input }, () => 'fine')
        assert.equal(await team.call(name, [1, 2]), 'fine')
        await team.fails(node.call(name, [2]), 'INVALID_INPUT', 'not-run', /input\[0\]/)
      }
    })

    it('apply its defaults and transforms, and survive one that is asynchronous or throws', async () => {
      const input = z.object({ size: z.number().default(3) }).refine(async ({ size }) => size > 0, 'too small')
      await team.provide(team.worker, 'size', { input, output: z.number().transform(String) }, (run) => run.input.size)
      assert.equal(await team.call('size', {}), '3')
      await team.fails(node.call('size', { size: 0 }), 'INVALID_INPUT', 'not-run', /too small/)
      const throwing = { '~standard': { version: 1, validate: () => assert.fail('oops') } }
      await team.provide(team.worker, 'broken', { input: throwing }, never)
      await team.fails(node.call('broken'), 'INVALID_INPUT', 'not-run', /oops/)
    })
  })

  it('are found by the words of their name or description, with their providers and schemas', async () => {
    const options = { description: 'Checks the Totals', input: z.number(), idempotent: true, concurrency: 4 }
    await team.provide(team.workers, 'invoice.verify', options, never)
    node.provide('report.build', never)
    const names = async (query) => (await team.run(node.find(query))).map(({ name }) => name)
    assert.deepEqual(await names(), ['invoice.verify', 'report.build'])
    assert.deepEqual(
      [await names('totals INVOICE'), await names('totals report'), await names('reach')],
      [['invoice.verify'], ['report.build', 'invoice.verify'], []]
    )
    const [{ input, providers }] = await team.run(node.find('invoice'))
    assert.equal(input.type, 'number')
    assert.deepEqual(
      providers,
      team.workers.map(({ node: { name, id, addresses } }) => ({
        agent: name,
        id,
        addresses,
        tags: {},
        weight: 1,
        idempotent: true,
        concurrency: 4
      }))
    )
  })

  it('have a large schema fetched once and only on demand, from any provider that answers', async () => {
    const input = { enum: times(5000, (index) => `choice ${index}`) }
    const { receivedBytes } = team.caller.traffic
    await team.provide(team.workers, 'choose', { input }, never)
    assert.ok(team.caller.traffic.receivedBytes - receivedBytes < 20_000)
    team.worker.freeze()
    assert.deepEqual((await team.run(node.find()))[0].input, input)
    team.workers[1].freeze()
    assert.deepEqual((await team.run(node.find(), 1))[0].input, input)
  })

  it('are found without a large schema that cannot be had', async () => {
    await team.provide(team.worker, 'choose', { input: { enum: times(500, Number) } }, never)
    team.worker.freeze()
    assert.deepEqual(Object.keys((await team.run(node.find(), 3 * SECOND))[0]), ['name', 'description', 'providers'])
  })

  it('can be updated, which keeps the other options and the work under way', async () => {
    const handle = await team.provideWork(team.worker, { description: 'Works', concurrency: 1 })
    const [running, waiting] = [node.call('work', SECOND), node.call('work', SECOND)]
    await team.started()
    handle.update({ concurrency: 2 }, () => 'new')
    assert.deepEqual([await team.run(waiting, 100), await team.run(running)], ['new', 'worker1'])
    assert.equal((await team.run(node.find()))[0].description, 'Works')
    for (const wrong of [{ concurrency: 0 }, () => 'newer'])
      assert.throws(() => handle.update(wrong), { code: 'INVALID_OPTION' })
    assert.equal(await team.call('work'), 'new')
  })

  it('can be withdrawn: running work finishes, and queued work goes elsewhere', async () => {
    const handle = await team.provideWork(team.worker, { concurrency: 1 })
    const [running, queued] = [team.worker.node.call('work', SECOND), node.call('work')]
    await team.run(() => team.seen('job.queued').length > 0)
    handle.withdraw()
    await team.world.advance(100)
    await team.provideWork(team.workers[1])
    assert.deepEqual([await team.run(queued), await team.run(running)], ['worker2', 'worker1'])
    assert.throws(() => handle.update({}), /withdrawn/)
    await team.provideWork(team.worker)
    handle.withdraw()
    assert.equal(await team.call('work', 0, { to: 'worker1' }), 'worker1')
  })

  it('are refused at once if something is wrong with them', () => {
    node.provide('taken', never)
    const wrong = [
      [['a b', never], /not a capability name/],
      [['reach.mine', never], /reserved/],
      [['taken', never], /provided already/],
      [['work'], /needs a handler/],
      [['work', never, {}], /options come before/],
      [['work', { idempotant: true }, never], /Did you mean "idempotent"/],
      [['work', { concurrency: 1.5 }, never], /options\.concurrency/],
      [['work', { input: 'string' }, never], /options\.input/],
      [['work', { output: { type: 'text' } }, never], /unsound output schema/]
    ]
    for (const [given, message] of wrong)
      assert.throws(() => node.provide(...given), { code: 'INVALID_OPTION', message })
  })
})
