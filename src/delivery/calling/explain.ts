/** Why a call found no provider, in words that say what to do. */
import type { Discovery } from '../../discovery/discovery.ts'
import { refusal, type Failure } from '../../protocol/failure.ts'
import { isBuiltIn } from '../../protocol/names.ts'
import { nearest } from '../../protocol/nearest.ts'
import { encodeValue } from '../../protocol/values.ts'
import type { Route } from '../../routing/route.ts'
import type { Want } from './dispatcher.ts'

const NAMES_SHOWN = 3
const listOf = (names: Iterable<string>) => Array.from(names, (name) => `"${name}"`).join(', ')

export function explainNoRoute(
  { capability, to, holder, idempotentOnly }: Want,
  routes: readonly Route[],
  discovery: Discovery,
  isByAffinity: boolean,
  isTask: boolean
): Failure {
  const sentences = (...parts: string[]) => [...parts, discovery.describeIsolation()].join(' ').trim()
  const patience = isTask ? 'a longer `timeoutMs`' : '`waitForProvider`'
  if (holder !== undefined) {
    const agent = discovery.catalog.get(holder)?.manifest.author.agent
    const where = agent ? `"${agent}" (${holder})` : holder
    const what = isByAffinity ? 'Work with this `affinity` goes' : 'This key went'
    const advice = isByAffinity
      ? `It moves once that instance has left; wait for that with ${patience}.`
      : 'Start it again with its data folder, and repeat the key.'
    return refusal('UNREACHABLE', sentences(`${what} to ${where}, which cannot be reached.`, advice))
  }
  if (routes.length > 0) {
    const agents = listOf([...new Set(routes.map(({ agent }) => agent))].slice(0, NAMES_SHOWN))
    const advice = 'Check that it runs, and that its `listen` or `announce` address can be dialled from here.'
    return refusal(
      'UNREACHABLE',
      sentences(`"${capability}" is provided by ${agents}, which cannot be reached.`, advice)
    )
  }

  const manifests = discovery.catalog.listed().map(({ manifest }) => manifest)
  const providers = manifests.filter(
    ({ body }) => isBuiltIn(capability) || body.offers.some(({ name }) => name === capability)
  )
  if (idempotentOnly && providers.some(({ author }) => to === undefined || to === author.agent || to === author.id)) {
    const fault = `"${capability}" was taken for idempotent work, and no provider that declares it so is left.`
    return refusal('NO_PROVIDER', `${fault} Start one, or give the work a new key.`)
  }
  if (to !== undefined && providers.length > 0) {
    const agents = nearest(to, new Set(providers.map(({ author }) => author.agent)), NAMES_SHOWN)
    return refusal(
      'NO_PROVIDER',
      sentences(`No instance of "${to}" provides "${capability}".`, `These do: ${listOf(agents)}.`)
    )
  }
  const known = new Set(manifests.flatMap(({ body }) => body.offers.map(({ name }) => name)))
  known.delete(capability)
  const names = nearest(capability, known, NAMES_SHOWN, Math.max(2, capability.length / 4))
  const some = [...known].toSorted().slice(0, NAMES_SHOWN)
  const hint =
    names.length > 0 ? `The nearest names are ${listOf(names)}.` : `The names on offer include ${listOf(some)}.`
  const advice = `Start an agent that does${isTask ? ' and replay the task' : ''}, or wait for one with ${patience}.`
  const message = sentences(`No agent provides "${capability}".`, known.size > 0 ? `${hint} ${advice}` : advice)
  return refusal('NO_PROVIDER', message, { details: encodeValue({ nearest: names }) })
}
