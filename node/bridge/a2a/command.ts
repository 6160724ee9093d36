import type { ConfigFlags } from '../../config/load.ts'
import { headersOf, runBridge } from '../command.ts'

const SAME_AS_KEYS = ['idempotent', 'endpoint', 'concurrency', 'timeout', 'checkEvery'] as const

interface Flags extends ConfigFlags, Partial<Record<(typeof SAME_AS_KEYS)[number], unknown>> {
  prefix?: string
  skill?: string[]
  header?: string[]
}

export async function bridgeA2a(url: string, flags: Flags): Promise<void> {
  const { prefix, skill: skills, header } = flags
  const same = Object.fromEntries(SAME_AS_KEYS.map((key) => [key, flags[key]]))
  const given = { ...same, url, prefix, skills, headers: header && (await headersOf(header)) }
  const places = { name: '--prefix', skills: '--skill', headers: '--header', url: 'the agent' }
  await runBridge({ kind: 'a2a', name: prefix ?? 'a2a', given, places }, flags)
}
