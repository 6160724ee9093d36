// Times the shipped dispatcher, from a call's want to its provider. The catalog and the links are stand-ins: all are up.
import { Chooser } from '../../../dist/src/delivery/calling/chooser.js'
import { Dispatcher } from '../../../dist/src/delivery/calling/dispatcher.js'
import { learnFrom } from '../../../dist/src/delivery/calling/learn.js'
import { Span } from '../../../dist/src/observe/traces/span.js'
import { criteriaOf } from '../../../dist/src/routing/criteria.js'
import { RouteTable } from '../../../dist/src/routing/route-table.js'
import { wantOf } from '../../../dist/src/routing/want.js'
import { systemClock, systemRandom } from '../../../dist/src/system.js'

const PROVIDERS = 1000
const RESULT = new Uint8Array(1)

const varied = (index) => ({ version: `${1 + (index % 2)}.0.0`, cost: 1 + (index % 7), weight: 1 + (index % 5) })

const KINDS = {
  'alike, 64 calls in flight': { inFlight: 64 },
  'unlike in speed, weight, cost and zone, with a canary': { inFlight: 64, offer: varied, isUneven: true },
  'the same, with `version`, `tags`, `minSuccessRate` and `fallback`': {
    inFlight: 64,
    offer: varied,
    isUneven: true,
    options: { version: '^2', tags: { gpu: 'yes' }, minSuccessRate: 0.9, fallback: ['other'] }
  },
  'every slot taken, and calls waiting': { inFlight: PROVIDERS + 64, offer: () => ({ concurrency: 1 }) },
  'for comparison, the only provider, as in an echo': { inFlight: 64, providers: 1 }
}

function entryOf(index, offer) {
  const tags = { zone: `zone${index % 3}`, gpu: index % 10 === 1 ? 'no' : 'yes' }
  const offers = [{ name: 'work', description: '', idempotent: false, concurrency: 256, ...offer?.(index) }]
  const id = `peer${index}`
  return { id, listed: true, manifest: { author: { id, agent: `agent${index}` }, body: { tags, weight: 1, offers } } }
}

/** Each turn is one answer, all that is learnt from it, and the routing of one call. */
function microsecondsPerTurn({ inFlight, offer, isUneven, options = {}, providers = PROVIDERS }, rounds, turns) {
  const entries = Array.from({ length: providers }, (_, index) => entryOf(index, offer))
  const workMs = new Map(entries.map(({ id }, index) => [id, isUneven && index % 4 === 3 ? 100 : 10]))
  const byPeer = new Map(entries.map(({ id }) => [id, { state: 'up', hasRoom: true }]))
  const links = { peek: (peer) => byPeer.get(peer), to: (peer) => byPeer.get(peer), mayReach: () => true }
  const node = { clock: systemClock, random: systemRandom, events: {}, tracer: {} }
  const directory = { onChange() {}, want() {}, listed: () => entries }
  const table = new RouteTable(directory, systemClock, { id: 'caller', zone: isUneven ? 'zone0' : undefined }, () => {})
  const dispatcher = new Dispatcher(node, new Chooser(node, table, links), links)
  const busy = []
  let answered = 0
  const send = (route) => {
    if (route.inFlight++ === 0) route.activeAt = performance.now()
    busy.push(route)
  }
  const span = new Span('call', 'work', 'caller', 1, 0)
  const call = () => dispatcher.seek({ flags: 0, send, span }, wantOf('work', { criteria: criteriaOf(options) }), false)
  for (let count = 0; count < inFlight; count++) call()

  const times = Array.from({ length: 1 + rounds }, () => {
    const start = performance.now()
    for (let turn = 0; turn < turns; turn++) {
      const route = busy[answered++]
      route.inFlight--
      const answeredAt = performance.now()
      learnFrom({ route, startedAt: answeredAt - workMs.get(route.peer), answeredAt }, RESULT, node)
      dispatcher.onFreed(route)
      call()
    }
    return ((performance.now() - start) * 1000) / turns
  })
  dispatcher.stop()
  return times.slice(1).toSorted((a, b) => a - b)[Math.floor(rounds / 2)]
}

export function timeDecisions(rounds, turns = 20_000) {
  return Object.entries(KINDS).map(([kind, setUp]) => ({
    kind,
    microseconds: microsecondsPerTurn(setUp, rounds, turns)
  }))
}
