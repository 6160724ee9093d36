/** Plays one scenario on one network, and sees that it ends. */
import { AssertionError } from 'node:assert'
import { createSimulation, createTestNetwork } from 'agent-reach/testing'
import type { History, Seed, TestNetwork, Verdict } from 'agent-reach/testing'
import { hasCode, messageOf, UsageError } from '../failure.ts'
import { createExpect, type Expectation } from './expectations.ts'
import { duration } from './format.ts'
import { Load } from './load.ts'
import { causeOf, describeMistake, type Mistake } from './mistakes.ts'
import { Places } from './places.ts'
import { showProgress } from './progress.ts'
import type { Scenario } from './scenario.ts'
import { EndlessWait, unlessStuck } from './stuck.ts'

const DEFAULT_TIMEOUT_MS = 5 * 60_000
const WATCH_EVERY_MS = 50
const STALL_MS = 1000

export interface RunOptions {
  real?: boolean
  seed?: Seed
  timeout?: number
  signal?: AbortSignal | undefined
}

/** It has a verdict, or else the mistake that stopped it. */
export interface Run {
  history: History
  durationMs: number
  expectations: Expectation[]
  verdict?: Verdict
  error?: Mistake
}

/** On a real timer, since a wait on the network's own would keep simulated time from standing still. */
function watchTime(net: TestNetwork, timeoutMs: number, fail: (error: Error) => void): () => void {
  let moved = { to: net.now, at: performance.now() }
  const look = () => {
    const gapMs = net.now - moved.to
    // Real nodes share this process, so a busy machine holds them all up at once and would pass for a fault of theirs.
    if (net.kind === 'real' && gapMs > STALL_MS)
      net.note(`This process, with all its nodes, stalled for ${duration(gapMs)}.`)
    if (gapMs > 0) moved = { to: net.now, at: performance.now() }
    if (Math.max(net.now, performance.now() - moved.at) <= timeoutMs) return
    fail(
      new EndlessWait(`The scenario had not ended after ${duration(timeoutMs)}. If it needs longer, raise --timeout.`)
    )
  }
  const timer = setInterval(look, WATCH_EVERY_MS).unref()
  return () => {
    clearInterval(timer)
    // Simulated time may have passed the limit since the last look, and one seed must always end alike.
    look()
  }
}

class Playing {
  readonly expectations: Expectation[] = []
  readonly places = new Places()
  private readonly loads: Load[] = []
  private readonly net: TestNetwork
  private readonly failure: Promise<never>
  fail!: (error: unknown) => void

  constructor(net: TestNetwork) {
    this.net = net
    this.failure = new Promise((_resolve, reject) => (this.fail = reject))
    this.places.follow(net)
  }

  toVerdict(scenario: Scenario, timeoutMs: number): Promise<Verdict> {
    const judged = async () => {
      await this.play(scenario, timeoutMs)
      const stopping = Promise.all(this.loads.map((load) => load.stop()))
      // A frozen caller's calls would never end.
      for (const node of this.net.nodes) if (node.state === 'frozen') node.thaw()
      await stopping
      return this.net.verdict()
    }
    return unlessStuck(Promise.race([this.failure, judged()]))
  }

  private async play(scenario: Scenario, timeoutMs: number): Promise<void> {
    const { net, places, loads, expectations } = this
    const stopWatching = watchTime(net, timeoutMs, this.fail)
    const load = (options: ConstructorParameters<typeof Load>[2]) =>
      loads[loads.push(new Load(net, places, options)) - 1]!
    try {
      await Promise.race([this.failure, scenario.play(net, { load, expect: createExpect(expectations) })])
    } catch (error) {
      const isClaim = error instanceof AssertionError || hasCode(error, 'PROMISE_BROKEN')
      if (!isClaim) throw error
      const claim = messageOf(error).replaceAll(/\s+/g, ' ').trim()
      expectations.push({ claim, ok: false, detail: 'the scenario stopped here', ...places.of(error) })
    } finally {
      stopWatching()
    }
  }
}

function mistakeOf(error: unknown, places: Places, file: string): Mistake {
  if (!(error instanceof EndlessWait)) return { message: causeOf(error), file, ...places.of(error) }
  const hint = places.latest ? ' It last waited on the network at this line.' : ''
  return { message: error.message + hint, file, ...places.latest }
}

async function createNetwork({ file, record }: Scenario, { real, seed }: RunOptions): Promise<TestNetwork> {
  try {
    return await (real ? createTestNetwork : createSimulation)({ seed, record })
  } catch (cause) {
    if (!hasCode(cause, 'INVALID_OPTION')) throw cause
    throw new UsageError(describeMistake({ message: causeOf(cause), file }), { cause })
  }
}

export async function runScenario(scenario: Scenario, options: RunOptions): Promise<Run> {
  const net = await createNetwork(scenario, options)
  const close = net.close.bind(net)
  net.close = () => Promise.reject(new UsageError('Leave out `net.close()`: the verdict needs the network open.'))
  const playing = new Playing(net)
  // For good, since what the scenario left running may still throw while the report is written.
  process.on('uncaughtException', playing.fail).on('unhandledRejection', playing.fail)
  options.signal?.addEventListener('abort', () => playing.fail(new UsageError('The run was interrupted.')))
  const hideProgress = showProgress(net)
  const ending = await playing.toVerdict(scenario, options.timeout ?? scenario.timeoutMs ?? DEFAULT_TIMEOUT_MS).then(
    (verdict) => ({ verdict }),
    (error) => ({ error: mistakeOf(error, playing.places, scenario.file) })
  )
  // A copy, since closing fails the calls that are still open.
  const run = structuredClone({ history: net.history, durationMs: net.now, expectations: playing.expectations })
  await close().finally(hideProgress)
  return { ...run, ...ending }
}
