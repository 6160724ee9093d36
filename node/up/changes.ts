/** What a reload changes, and what has to wait for a restart. */
import { isDeepStrictEqual } from 'node:util'
import { isMapping, valueAt } from '../common/shapes.ts'
import type { Config } from '../config/load.ts'
import { nodeSettings } from '../config/schema.ts'

const LIVE_NODE_SETTINGS = ['weight']
const NEED_RESTART = [
  ...Object.keys(nodeSettings).filter((key) => !LIVE_NODE_SETTINGS.includes(key)),
  'keeper',
  'otlp',
  'http.listen',
  'http.healthListen'
]

function differences(a: unknown, b: unknown, prefix = ''): string[] {
  const keys = new Set([a, b].flatMap((section) => (isMapping(section) ? Object.keys(section) : [])))
  return [...keys].flatMap((key) => {
    const [before, after] = [valueAt(a, [key]), valueAt(b, [key])]
    if (isDeepStrictEqual(before, after)) return []
    return prefix === '' && ['http', 'capabilities'].includes(key)
      ? differences(before, after, `${key}.`)
      : prefix + key
  })
}

/** What waits is judged against the start, so that it is said again at each reload until the restart. */
export function changesOf(started: Config, current: Config, next: Config): { applied: string[]; waiting: string[] } {
  const togglesHttp = started.servesHttp !== next.servesHttp
  const isOfHttp = (key: string) => togglesHttp && key.startsWith('http.')
  const since = ({ settings }: Config) => differences(settings, next.settings).filter((key) => !isOfHttp(key))
  return {
    applied: since(current).filter((key) => !NEED_RESTART.includes(key)),
    waiting: [...since(started).filter((key) => NEED_RESTART.includes(key)), ...(togglesHttp ? ['http'] : [])]
  }
}
