/** The chosen capabilities as tools, kept up with the team. */
import type { Tool } from '@modelcontextprotocol/server'
import type { ReachNode } from 'agent-reach'
import { directToolOf, type DirectTool } from './direct-tool.ts'
import { matcherOf } from './shared.ts'

const LOOK_EVERY_MS = 500
/** In a large team a look costs more, so it comes less often. */
const PAUSE_PER_CAPABILITY_MS = 5
const REMEMBERED = 20_000

export class ToolList {
  definitions: Tool[] = []
  private readonly node: ReachNode
  private readonly listeners = new Set<() => void>()
  /** Also those that have gone: a call then waits for a provider that restarts, or fails for the true reason. */
  private readonly known = new Map<string, DirectTool>()
  private patterns: readonly string[] = []
  private json = '[]'
  private looks = 0
  private timer: NodeJS.Timeout | undefined

  constructor(node: ReachNode) {
    this.node = node
  }

  async choose(patterns: readonly string[]): Promise<void> {
    this.patterns = patterns
    const isChosen = matcherOf(patterns)
    for (const [name, { capability }] of this.known) if (!isChosen(capability)) this.known.delete(name)
    await this.refresh()
  }

  get(name: string): DirectTool | undefined {
    return this.known.get(name)
  }

  onChange(listener: () => void): () => void {
    this.listeners.add(listener)
    return () => this.listeners.delete(listener)
  }

  /** Never rejects. */
  async refresh(): Promise<void> {
    const look = ++this.looks
    clearTimeout(this.timer)
    const offered = this.patterns.length > 0 ? await this.node.find().catch(() => undefined) : []
    if (!offered) return
    const isChosen = matcherOf(this.patterns)
    this.take(offered.filter(({ name }) => isChosen(name)).map(directToolOf))
    if (look !== this.looks || this.patterns.length === 0) return
    const pause = Math.max(LOOK_EVERY_MS, offered.length * PAUSE_PER_CAPABILITY_MS)
    this.timer = setTimeout(() => void this.refresh(), pause).unref()
  }

  private take(tools: DirectTool[]): void {
    if (this.known.size > REMEMBERED) this.known.clear()
    for (const tool of tools) this.known.set(tool.definition.name, tool)
    this.definitions = tools.map(({ definition }) => definition)
    const json = JSON.stringify(this.definitions)
    if (json === this.json) return
    this.json = json
    for (const listener of this.listeners) listener()
  }
}
