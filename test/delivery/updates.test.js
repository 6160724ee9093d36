import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import fc from 'fast-check'
import {
  assertBetween,
  assertFailure,
  errorOf,
  HOUR,
  limits,
  never,
  onWrite,
  SECOND,
  startTeam,
  times
} from './team.js'

const WINDOW = limits.updateWindowBytes
const CHUNK = 100_000
const chunk = new Uint8Array(CHUNK)
const sleepAt = (machine, ms) => new Promise((resolve) => machine.clock.after(ms, resolve))

/** Reads "work" as a call or as a task. `heard` gets each update, and "restart". */
const ways = {
  call(team, input, options, onUpdate = () => {}) {
    const heard = []
    const onProgress = (update) => (heard.push(update), onUpdate(update))
    const onRestart = () => heard.push('restart')
    return { heard, result: team.caller.node.call('work', input, { ...options, onProgress, onRestart }) }
  },
  task(team, input, options, onUpdate = () => {}) {
    const heard = []
    const read = async (task) => {
      for await (const update of task.updates({ onRestart: () => heard.push('restart') })) {
        heard.push(update)
        await onUpdate(update)
      }
      return task.result()
    }
    return { heard, result: team.caller.node.send('work', input, options).then(read) }
  }
}

/** Provides "work", which streams as many chunks as its input says, and counts them in `sent`. */
async function provideChunks(team) {
  const counts = { sent: 0 }
  await team.provide(team.worker, 'work', {}, async ({ input, ctx }) => {
    for (; counts.sent < input; counts.sent++) await ctx.progress(chunk)
    return 'done'
  })
  return counts
}

for (const [way, read] of Object.entries(ways)) {
  describe(`the updates of a ${way}`, () => {
    it('come in order and once each, before the result, whenever the link is reset', async () => {
      const run = fc.record({ count: fc.integer({ min: 1, max: 40 }), bytes: fc.constantFrom(0, 50, 9000) })
      const large = fc.record({ count: fc.constant(1), bytes: fc.constantFrom(140_000, 1_200_000) })
      const reset = fc.record({ afterMs: fc.nat(25), tellOnlyFirst: fc.boolean(), isCallerFirst: fc.boolean() })
      let breaks = 0
      const property = fc.asyncProperty(
        fc.nat(),
        fc.array(fc.oneof(run, large), { minLength: 3, maxLength: 8 }),
        fc.array(reset, { minLength: 1, maxLength: 6 }),
        fc.boolean(),
        async (seed, runs, resets, isSlow) => {
          const team = await startTeam({ seed })
          const sizes = runs.flatMap(({ count, bytes }) => times(count, () => bytes))
          await team.provide(team.worker, 'work', {}, async ({ ctx, sleep }) => {
            for (const [index, bytes] of sizes.entries()) {
              await ctx.progress([index, new Uint8Array(bytes)])
              if (index % 8 === 0) await sleep(3)
            }
            return 'done'
          })
          const pace = ([, bytes]) => isSlow && bytes.length > 9000 && sleepAt(team.caller, 20)
          const { heard, result } = read(team, 0, {}, pace)
          const atResult = result.then((value) => [value, heard.map(([index, bytes]) => [index, bytes.length])])
          for (const { afterMs, tellOnlyFirst, isCallerFirst } of resets) {
            await team.world.advance(afterMs)
            const ends = isCallerFirst ? [team.caller, team.worker] : [team.worker, team.caller]
            team.world.reset(...ends, { tellOnlyFirst })
          }
          assert.deepEqual(await team.run(atResult), ['done', [...sizes.entries()]])
          assert.equal(team.runs.length, 1)
          breaks += team.seen('link.down').length
        }
      )
      await fc.assert(property, { seed: 4, numRuns: 20, endOnFailure: true })
      assert.ok(breaks >= 20, `only ${breaks} links broke`)
    })

    it('go on when the acks of a whole window were lost', async () => {
      const team = await startTeam()
      await provideChunks(team)
      const { heard, result } = read(team, 30)
      await team.started()
      team.world.block(team.caller, team.worker)
      await team.world.advance(500)
      assertBetween(heard.length, 10, 11)
      team.world.reset(team.caller, team.worker)
      team.world.heal()
      assert.deepEqual([await team.run(result, 5 * SECOND), heard.length], ['done', 30])
    })

    const endings = {
      'is retried': new Error('Once more.'),
      'said to come back later': new ReachError('LATER', 'Later.', { outcome: 'not-run', retryAfterMs: 50 })
    }
    for (const [what, thrown] of Object.entries(endings)) {
      for (const second of [['b'], []]) {
        it(`are marked as restarted when work that ${what} then gives ${second.length} more`, async () => {
          const team = await startTeam()
          await team.provide(team.worker, 'work', { idempotent: true }, async ({ ctx }) => {
            const isFirst = team.runs.length === 1
            for (const update of isFirst ? ['a'] : second) await ctx.progress(update)
            if (isFirst) throw thrown
          })
          const { heard, result } = read(team)
          await team.run(result)
          assert.deepEqual(heard, ['a', 'restart', ...second])
        })
      }
    }

    /** Each run says its number twice, after `quietMs` if it is not the first. */
    async function startTwo(quietMs) {
      const team = await startTeam({ workers: 2 })
      await team.provide(team.workers, 'work', { idempotent: true }, async ({ ctx, sleep }) => {
        const number = team.runs.length
        if (number > 1) await sleep(quietMs)
        await ctx.progress(`${number}a`)
        await sleep(SECOND)
        await ctx.progress(`${number}b`)
        return number
      })
      const reading = read(team)
      await team.run(() => reading.heard.length === 1)
      return { team, first: team.runs[0], ...reading }
    }

    it('are marked as restarted when the work fails over', async () => {
      const { team, first, heard, result } = await startTwo(0)
      first.machine.crash()
      assert.deepEqual([await team.run(result), heard], [2, ['1a', 'restart', '2a', '2b']])
    })

    it('never mix two runs when a silent provider comes back', async () => {
      const { team, first, heard, result } = await startTwo(0)
      first.machine.freeze()
      await team.run(() => heard.includes('2a'))
      first.machine.thaw()
      assert.deepEqual([await team.run(result), heard], [2, ['1a', 'restart', '2a', '2b']])
    })

    it('carry on unbroken if the silent provider is back before the other speaks', async () => {
      const { team, first, heard, result } = await startTwo(10 * SECOND)
      first.machine.freeze()
      await team.started(2)
      first.machine.thaw()
      assert.deepEqual([await team.run(result), heard], [1, ['1a', '1b']])
    })

    it('fail a handler that piles up too many without awaiting them', async () => {
      const team = await startTeam()
      const large = new Uint8Array(limits.unreadUpdateBytes / 8)
      await team.provide(team.worker, 'work', {}, ({ ctx }) => {
        for (let count = 0; count < 12; count++) void ctx.progress(large)
      })
      await team.fails(read(team).result, 'BUSY', 'failed', /Await `ctx.progress`/)
    })

    it('all arrive from a handler that awaits none, and stop when it ends', async () => {
      const team = await startTeam()
      await team.provide(team.worker, 'work', {}, ({ ctx }) => void times(10_000, (index) => ctx.progress(index)))
      const { heard, result } = read(team)
      await team.run(result)
      await team.run(team.runs[0].ctx.progress('late'))
      await team.world.advance(100)
      assert.deepEqual(heard, times(10_000, Number))
    })
  })
}

describe('a stream', () => {
  it('of 50 MB to a reader of 100 KB a second leaves each side holding about a window', async () => {
    const team = await startTeam()
    const counts = await provideChunks(team)
    let [taken, atProvider, atCaller] = [0, 0, 0]
    const onProgress = async () => {
      atProvider = Math.max(atProvider, (counts.sent - taken) * CHUNK)
      atCaller = Math.max(atCaller, team.caller.traffic.receivedBytes - taken++ * CHUNK)
      await sleepAt(team.caller, SECOND)
    }
    assert.deepEqual([await team.call('work', 500, { onProgress, timeoutMs: HOUR }), taken], ['done', 500])
    for (const held of [atProvider, atCaller]) assertBetween(held, WINDOW / 2, WINDOW + 2 * CHUNK)
  })

  for (const side of ['caller', 'worker']) {
    it(`of a task holds about a window in memory while the ${side}'s disk is stuck`, async () => {
      let gate
      const wrapStore = onWrite((write) => (gate ? gate.then(write) : write()))
      const team = await startTeam({ [side]: { wrapStore } })
      let [sent, release] = [0, undefined]
      await team.provide(team.worker, 'work', {}, async ({ ctx }) => {
        gate = new Promise((resolve) => (release = resolve))
        for (; sent < 60; sent++) await ctx.progress(chunk)
      })
      const { heard, result } = ways.task(team)
      await team.world.advance(10 * SECOND)
      assert.equal(sent, side === 'caller' ? 60 : Math.floor(WINDOW / CHUNK))
      assert.ok(team.caller.traffic.receivedBytes < WINDOW + 2 * CHUNK)
      release()
      await team.run(result)
      assert.equal(heard.length, 60)
    })
  }

  it("of a task has no gap after a failed read of the provider's disk", async () => {
    let reads = 0
    const wrapStore = (store) => {
      const range = store.range.bind(store)
      const isFailing = ({ from }) => from.includes('updates/') && ++reads === 3
      store.range = (bounds) => (isFailing(bounds) ? Promise.reject(new Error('EIO')) : range(bounds))
      return store
    }
    const team = await startTeam({ worker: { wrapStore } })
    await team.provide(team.worker, 'work', {}, async ({ ctx, sleep }) => {
      for (let index = 0; index < 10; index++) await Promise.all([ctx.progress(index), sleep(100)])
    })
    const { heard, result } = ways.task(team)
    await team.run(result)
    assert.deepEqual([heard, team.runs.length, reads > 3], [times(10, Number), 1, true])
  })

  it('to a reader that has thrown is canceled within a window', async () => {
    const team = await startTeam()
    const counts = await provideChunks(team)
    const { heard, result } = ways.call(team, 500, {}, () => assert.fail('Full up.'))
    await team.fails(result, 'CANCELED', 'unknown', /Full up/)
    await team.run(() => team.seen('job.ended').length === 1)
    assert.equal(heard.length, 1)
    assert.ok(counts.sent * CHUNK <= WINDOW + CHUNK && team.caller.traffic.receivedBytes < 2 * WINDOW)
  })

  it('with no reader sends nothing, and lets the deadline through to a handler in a tight loop', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'work', {}, async ({ ctx }) => {
      for (let count = 0; count < 2_000_000; count++) await ctx.progress(null)
    })
    await team.link()
    const before = team.caller.traffic.receivedBytes
    await team.fails(team.caller.node.call('work', 0, { timeoutMs: 5 }), 'DEADLINE', 'unknown')
    await team.run(() => team.seen('job.ended').length === 1)
    assert.equal(team.seen('job.ended')[0].ok, false)
    assert.ok(team.caller.traffic.receivedBytes - before < 5000)
  })

  it('waits for a congested link, however many share it', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'work', {}, async ({ ctx, sleep }) => {
      await sleep(100)
      for (let count = 0; count < 10; count++) await ctx.progress(chunk)
    })
    const readings = times(20, () => ways.call(team))
    await team.started(20)
    team.world.block(team.worker, team.caller)
    await team.world.advance(SECOND)
    assert.ok(team.worker.traffic.sentBytes < 2 * WINDOW)
    team.world.heal()
    await team.run(Promise.all(readings.map(({ result }) => result)))
    assert.ok(readings.every(({ heard }) => heard.length === 10))
  })

  it('counts what a finished handler left unread against its caller', async () => {
    const team = await startTeam()
    const large = new Uint8Array(limits.unconfirmedBytes / 8)
    await team.provide(team.worker, 'work', {}, ({ ctx }) => void times(5, () => ctx.progress(large)))
    const stop = new AbortController()
    for (const _ of [1, 2]) void errorOf(ways.call(team, 0, { signal: stop.signal }, never).result)
    await team.started(2)
    const third = team.caller.node.call('work')
    await team.world.advance(SECOND)
    assert.equal(team.runs.length, 2)
    stop.abort()
    await team.run(third, 5 * SECOND)
  })

  it('refuses an update that cannot be carried', async () => {
    const team = await startTeam()
    await team.provide(team.worker, 'work', {}, ({ ctx }) => ctx.progress({ at: new Map() }))
    const { cause } = await team.fails(ways.call(team).result, 'HANDLER_FAILED', 'failed', /update\.at/)
    assert.equal(cause.code, 'INVALID_OUTPUT')
  })

  it('follows only the newest of three runs that has spoken', async () => {
    const team = await startTeam({ workers: 3 })
    await team.provide(team.workers, 'work', { idempotent: true }, async ({ ctx, sleep }) => {
      const number = team.runs.length
      await sleep(number === 3 ? HOUR : 500)
      for (const letter of 'abc') await Promise.all([ctx.progress(number + letter), sleep(100)])
      return number
    })
    const { heard, result } = ways.call(team)
    for (const number of [1, 2]) (await team.started(number)).machine.freeze()
    await team.started(3)
    team.runs[1].machine.thaw()
    await team.run(() => heard.length === 1)
    team.runs[0].machine.thaw()
    assert.deepEqual([await team.run(result), heard], [2, ['2a', '2b', '2c']])
  })
})

describe('a stream under a key', () => {
  /** Resolves once the first caller holds the handler up, and a replica of it is there to repeat the key. */
  async function stall(count) {
    const team = await startTeam()
    const replica = await team.start('replica', { agent: 'caller' })
    await provideChunks(team)
    const stop = new AbortController()
    let release
    const gate = new Promise((resolve) => (release = resolve))
    const first = errorOf(ways.call(team, count, { key: 'K', signal: stop.signal }, () => gate).result)
    await team.world.advance(SECOND)
    const repeat = () => ways.call({ caller: replica }, count, { key: 'K' })
    return { team, first, stop, release, repeat }
  }

  it('goes on for a repeat when its first caller was killed', async () => {
    const { team, repeat } = await stall(30)
    team.caller.crash()
    const { heard, result } = repeat()
    assert.equal(await team.run(result, 10 * SECOND), 'done')
    assert.deepEqual([heard.length, team.runs.length], [30 - Math.ceil(WINDOW / CHUNK), 1])
  })

  it('goes on for a repeat when its first caller cancels', async () => {
    const { team, stop, repeat } = await stall(30)
    const { result } = repeat()
    await team.run(() => team.seen('job.duplicate').length === 1)
    stop.abort()
    assert.equal(await team.run(result, SECOND), 'done')
  })

  it('tells a first caller that was away for too much of it', async () => {
    const { team, first, release, repeat } = await stall(200)
    team.world.block(team.caller, team.worker)
    team.world.reset(team.caller, team.worker)
    assert.equal(await team.run(repeat().result), 'done')
    team.world.heal()
    release()
    assertFailure(await team.run(first), 'UNREACHABLE', 'unknown', /missed updates/)
  })
})
