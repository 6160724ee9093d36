/** A virtual world with a caller and some workers, and the moves that delivery tests share. */
import assert from 'node:assert/strict'
import { ReachError } from 'agent-reach'
import { createVirtualWorld } from '../../dist/src/testing/virtual-world.js'

export { DAY, HOUR, MINUTE, SECOND, limits } from '../../dist/src/protocol/limits.js'

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))

/** Resolves with the error, so that it can be awaited long after it was thrown. */
export function errorOf(calling) {
  return calling.then(
    (result) => assert.fail(`The call gave ${String(result)}`),
    (error) => error
  )
}

export function assertFailure(error, code, outcome, message = /./) {
  assert.ok(error instanceof ReachError, error)
  assert.deepEqual([error.code, error.outcome], [code, outcome], error.message)
  assert.match(error.message, message)
  return error
}

export async function startTeam({ workers = 1, seed = 1, caller = {}, worker = {} } = {}) {
  const team = new Team(seed)
  team.caller = await team.start('caller', caller)
  for (let number = 1; number <= workers; number++) team.workers.push(await team.start(`worker${number}`, worker))
  team.worker = team.workers[0]
  return team
}

class Team {
  workers = []
  events = []
  /** Each entry into a handler given to `provide`. */
  runs = []

  constructor(seed) {
    this.world = createVirtualWorld({ seed })
    this.run = this.world.run
  }

  start(name, options) {
    const observe = (event) => this.events.push({ ...event, node: name, at: this.world.now })
    return this.world.start(name, { observe, ...options })
  }

  /** The handler is given the run: its `input`, `ctx` and `machine`, and a `sleep` that dies with the machine. */
  async provide(machines, name, options, handler) {
    const handles = [machines].flat().map((machine) => {
      const { clock } = machine
      const sleep = (ms) => new Promise((resolve) => clock.after(ms, resolve))
      return machine.node.provide(name, options, (input, ctx) => {
        const run = { name, input, ctx, machine, sleep, at: this.world.now }
        this.runs.push(run)
        return handler(run)
      })
    })
    await this.world.advance(100)
    return handles[0]
  }

  /** Provides "work", which takes as many milliseconds as its input says, and gives the machine's name. */
  provideWork(machines = this.workers, options = {}) {
    return this.provide(machines, 'work', options, async ({ input, machine, sleep }) => {
      if (input) await sleep(input)
      return machine.name
    })
  }

  /** Opens the caller's links, so that a fault meets a link that is up. */
  async link(caller = this.caller) {
    for (const { node } of this.workers) await this.run(errorOf(caller.node.call('reach.status', 0, { to: node.id })))
    await this.world.advance(100)
    this.events.length = 0
  }

  call(...call) {
    return this.run(this.caller.node.call(...call))
  }

  callAll(count, ...call) {
    return this.run(Promise.all(times(count, () => this.caller.node.call(...call))))
  }

  async fails(calling, ...expected) {
    return assertFailure(await this.run(errorOf(calling)), ...expected)
  }

  /** Resolves with the run once it has begun. */
  async started(number = 1) {
    await this.run(() => this.runs.length >= number)
    return this.runs[number - 1]
  }

  /** The virtual time that `work` takes. */
  async time(work) {
    const start = this.world.now
    await work()
    return this.world.now - start
  }

  runsOf(name) {
    return this.runs.filter((run) => run.name === name)
  }

  runsAt(machine) {
    return this.runs.filter((run) => run.machine === machine)
  }

  seen(type) {
    return this.events.filter((event) => event.type === type)
  }

  otherThan(machine) {
    return this.workers.find((worker) => worker !== machine)
  }
}

export const never = () => new Promise(() => {})

export function untilAborted({ signal }) {
  return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)))
}

export function assertBetween(value, least, most) {
  assert.ok(value >= least && value <= most, `${value} is not between ${least} and ${most}`)
}

/** A `wrapStore` that passes each write through `intercept(write, changes, options)`. */
export function onWrite(intercept) {
  return (store) => {
    const write = store.write.bind(store)
    store.write = (changes, options) => intercept(() => write(changes, options), changes, options)
    return store
  }
}
