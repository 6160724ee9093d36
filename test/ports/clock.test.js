import assert from 'node:assert/strict'
import fc from 'fast-check'
import { Timeline } from '../../dist/src/testing/timeline.js'
import { VirtualClock } from '../../dist/src/testing/virtual-clock.js'
import { createRealKit, createVirtualKit } from './kits.js'

for (const [name, createKit] of Object.entries({ system: createRealKit, virtual: createVirtualKit })) {
  describe(`the Clock contract: ${name}`, () => {
    it('runs timers later, in the order asked, unless they are cancelled', async () => {
      const { clock, run } = createKit()
      const ran = []
      const started = clock.now()
      clock.after(-1, () => ran.push('negative'))
      clock.after(0, () => ran.push('zero'))
      clock.after(1, () => ran.push('cancelled')).cancel()
      const last = clock.after(4.5, () => ran.push('last'))
      assert.deepEqual(ran, [])
      await run(() => ran.includes('last'))
      last.cancel()
      assert.deepEqual(ran, ['negative', 'zero', 'last'])
      assert.ok(clock.now() > started)
    })

    it('lets a timer cancel another that is due at the same time', async () => {
      const { clock, run } = createKit()
      clock.after(1, () => victim.cancel())
      const victim = clock.after(1, () => assert.fail('it ran'))
      await run(new Promise((resolve) => clock.after(1, resolve)))
    })

    it('runs `soon` in order, each after the promise callbacks before it', async () => {
      const { clock, run } = createKit()
      const ran = []
      async function afterSomeCallbacks(label) {
        for (let callbacks = 0; callbacks < 20; callbacks++) await Promise.resolve()
        ran.push(label)
      }
      clock.soon(() => afterSomeCallbacks('first'))
      clock.soon(() => ran.push('second'))
      void afterSomeCallbacks('pending')
      await run(() => ran.length === 3)
      assert.deepEqual(ran, ['pending', 'first', 'second'])
    })

    it('gives the date in whole milliseconds', () => {
      const date = createKit().clock.date()
      assert.ok(Number.isInteger(date) && date > Date.UTC(2020, 0))
    })
  })
}

describe('virtual time', () => {
  it('runs actions by time, and then in the order given', () => {
    const property = fc.asyncProperty(fc.array(fc.nat(20), { maxLength: 80, size: 'max' }), async (delays) => {
      const timeline = new Timeline()
      const ran = []
      delays.forEach((delay, index) => timeline.after(delay, () => ran.push([index, timeline.now])))
      await timeline.advance(20)
      assert.deepEqual(
        ran,
        [...delays.entries()].toSorted((a, b) => a[1] - b[1])
      )
      assert.equal(timeline.now, 20)
    })
    return fc.assert(property, { seed: 1, numRuns: 50 })
  })

  it('stops where its goal is reached, or else at the limit', async () => {
    const timeline = new Timeline()
    timeline.after(90, () => {})
    assert.equal(await timeline.runUntil(new Promise((resolve) => timeline.after(30, () => resolve('done')))), 'done')
    assert.equal(timeline.now, 30)
    await assert.rejects(timeline.runUntil(Promise.reject(new Error('its own'))), /its own/)
    await assert.rejects(
      timeline.runUntil(() => false, 10),
      /after 10 ms/
    )
    assert.equal(timeline.now, 40)
  })

  it('holds the timers of a frozen process in order, and drops those of a killed one', async () => {
    const { timeline, clock } = createVirtualKit()
    const ran = []
    const timers = [10, 20, 30, 101, 500].map((delay) => clock.after(delay, () => ran.push(delay)))
    clock.freeze()
    await timeline.advance(100)
    assert.deepEqual(ran, [])
    timers[1].cancel()
    clock.thaw()
    await timeline.advance(100)
    clock.kill()
    clock.thaw()
    await timeline.advance(1000)
    assert.deepEqual(ran, [10, 30, 101])
  })

  it('steps the date and leaves `now` alone', () => {
    const clock = new VirtualClock(new Timeline(), { originMs: 77 })
    const date = clock.date()
    clock.skewMs -= 5000
    assert.deepEqual([clock.now(), clock.date()], [77, date - 5000])
  })
})
