import type { ConfigFlags } from '../../config/load.ts'
import { UsageError } from '../../failure.ts'
import { runBridge } from '../command.ts'

const KEYS = {
  bridge: ['username', 'passwordFile', 'ca', 'clientId'],
  feed: ['format', 'withTopic', 'ordered', 'keyField'],
  worker: ['format', 'idempotent', 'replyWithin']
} as const

interface Flags extends ConfigFlags, Partial<Record<(typeof KEYS)[keyof typeof KEYS][number], unknown>> {
  feed?: string[]
  serve?: string[]
}

/** A topic may hold "=", and a capability's name may not. */
function split(pair: string, pattern: RegExp, advice: string): { topic: string; capability: string } {
  const groups = pattern.exec(pair)?.groups
  if (!groups) throw new UsageError(advice)
  return { topic: groups.topic!, capability: groups.capability! }
}

export async function bridgeMqtt(url: string, flags: Flags): Promise<void> {
  const { feed = [], serve = [] } = flags
  if (feed.length + serve.length === 0)
    throw new UsageError('Give --feed topic=capability, or --serve capability=topic.')
  const given = (part: keyof typeof KEYS) =>
    Object.fromEntries(KEYS[part].filter((key) => flags[key] !== undefined).map((key) => [key, flags[key]]))
  const feeds = feed.map((pair) => ({
    ...split(pair, /^(?<topic>.+)=(?<capability>[^=]+)$/, '--feed: expected topic=capability.'),
    ...given('feed')
  }))
  const capabilities = serve.map((pair) => {
    const { topic, capability } = split(
      pair,
      /^(?<capability>[^=]+)=(?<topic>.+)$/,
      '--serve: expected capability=topic.'
    )
    return [capability, { topic, ...given('worker') }]
  })
  const settings = { ...given('bridge'), url, feeds, capabilities: Object.fromEntries(capabilities) }
  const places = { url: 'the broker', feeds: '--feed', capabilities: '--serve' }
  await runBridge({ kind: 'mqtt', name: 'mqtt', given: settings, places }, flags)
}
