/** One session with an MCP server: the handshake, its list of tools, and whether it still answers. */
import { Client, ProtocolError, type Tool } from '@modelcontextprotocol/client'
import { formatDuration } from '../../common/durations.ts'
import { IMPLEMENTATION, matcherOf, NO_TIMEOUT_MS } from '../../mcp/shared.ts'
import type { Offer, Session } from '../bridge.ts'
import { askable, Calls } from './calls.ts'
import type { ChildTransport } from './child-transport.ts'
import { reasonFor } from './errors.ts'
import { SERVERS_NAME, type McpBridgeSettings } from './settings.ts'
import { capabilityNameOf, listTools, optionsOf, prefixFrom } from './tools.ts'
import type { UrlTransport } from './url-transport.ts'

/** An older program may ignore the request that tells the revisions apart. */
const PROBE_MS = 10_000
const PING_EVERY_MS = 2000
/** A hosted server may count requests. */
const PING_URL_EVERY_MS = 10_000
/** For servers that do not announce changes. */
const LIST_EVERY_MS = 60_000
const IDLE_CHECK_MS = 50
const WARNINGS_KEPT = 2000

export class Server {
  private readonly settings: McpBridgeSettings
  private readonly session: Session
  private readonly client: Client
  private readonly calls: Calls
  private readonly warned = new Set<string>()
  /** By the JSON of the tool, so that one which has not changed is left alone. */
  private known = new Map<string, Offer>()
  private offers = new Map<string, Offer>()
  private listing: Promise<void> | undefined
  private isListStale = false
  private isPinging = false
  private doubt: NodeJS.Timeout | undefined
  private lastWords = () => ''

  constructor(settings: McpBridgeSettings, session: Session, mode: 'auto' | 'legacy') {
    const { serial, roots, command, startTimeout, hangTimeout } = settings
    this.settings = settings
    this.session = session
    this.client = new Client(IMPLEMENTATION, {
      capabilities: askable(roots),
      versionNegotiation: { mode, probe: command ? { timeoutMs: Math.min(PROBE_MS, startTimeout / 2) } : {} },
      listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: () => this.listAgain() } }
    })
    // Leaves each tool to be judged on its own.
    this.client.acceptResultType('tools/list', 'complete')
    this.calls = new Calls(this.client, {
      serial,
      roots,
      hangTimeout,
      log: session.log,
      onTrouble: () => void this.ping(),
      onGarbled: (why) => this.suspect(why)
    })
  }

  async open(transport: ChildTransport | UrlTransport, lastWords = this.lastWords): Promise<void> {
    const { session, client } = this
    this.lastWords = lastWords
    transport.onJunk = this.calls.takeJunk
    session.explainWith(lastWords)
    session.onEnd(() => transport.close())
    await client.connect(transport, { timeout: NO_TIMEOUT_MS })
    await this.list()
    const { url, hangTimeout } = this.settings
    const pinging = setInterval(() => void this.ping(), Math.min(url ? PING_URL_EVERY_MS : PING_EVERY_MS, hangTimeout))
    const listing = setInterval(() => this.listAgain(), LIST_EVERY_MS)
    session.onEnd(() => [pinging, listing, this.doubt].forEach(clearInterval))
    void this.keepListening()
  }

  /** A stream of changes that has ended is opened again, for as long as the server takes that. */
  private async keepListening(): Promise<void> {
    for (let stream = this.client.autoOpenedSubscription; stream; this.listAgain()) {
      await stream.closed
      await new Promise((later) => setTimeout(later, PING_EVERY_MS).unref())
      if (this.session.signal.aborted) return
      stream = await this.client.listen({ toolsListChanged: true }).catch(() => stream)
    }
  }

  /** One list at a time, and one more if a change was announced meanwhile. */
  private list(): Promise<void> {
    const untilFresh = async () => {
      try {
        while (this.isListStale) {
          this.isListStale = false
          this.take(await listTools(this.client, this.settings.startTimeout, this.warn))
        }
      } finally {
        this.listing = undefined
      }
    }
    this.isListStale = true
    return (this.listing ??= untilFresh())
  }

  private listAgain(): void {
    this.list().catch((error: unknown) => {
      if (!this.session.signal.aborted) this.warn(`Its tools stay as they were: ${reasonFor(error)}.`)
    })
  }

  private take(listed: Tool[]): void {
    const { prefix = this.session.name, tools = ['*'], hide, idempotent } = this.settings
    const start = prefix === SERVERS_NAME ? prefixFrom(this.client.getServerVersion()?.name) : prefix
    for (const pattern of [...tools, ...hide, ...idempotent]) {
      const fits = matcherOf([pattern])
      if (!listed.some(({ name }) => fits(name))) this.warn(`No tool fits "${pattern}".`)
    }
    const [isChosen, isHidden] = [matcherOf(tools), matcherOf(hide)]
    const earlier = this.known
    this.known = new Map()
    this.offers = new Map()
    for (const tool of listed.filter(({ name }) => isChosen(name) && !isHidden(name))) {
      const name = capabilityNameOf(start, tool.name)
      if (this.offers.has(name)) this.warn(`The tool "${tool.name}" is left out, since another is ${name} too.`)
      else if (tool.execution?.taskSupport === 'required')
        this.warn(`The tool "${tool.name}" is left out, since it runs only as one of MCP's own tasks.`)
      else {
        const json = JSON.stringify(tool)
        const offer = earlier.get(json) ?? this.offerOf(tool)
        this.known.set(json, offer)
        this.offers.set(name, offer)
      }
    }
    if (earlier.size === this.known.size && [...earlier.keys()].every((json) => this.known.has(json))) return
    if (!this.doubt) this.session.offer(this.offers)
    this.session.log(`It shares ${this.offers.size} of ${listed.length} tools${start && ` as ${start}.*`}`)
  }

  private offerOf(tool: Tool): Offer {
    const { concurrency, timeout: timeoutMs, idempotent } = this.settings
    const options = { ...optionsOf(tool, this.warn), concurrency, timeoutMs }
    if (matcherOf(idempotent)(tool.name)) options.idempotent = true
    return { options, way: { start: (job) => this.calls.start(tool, job) } }
  }

  /** Any answer will do, even an error. */
  private async ping(): Promise<void> {
    if (this.isPinging || this.session.signal.aborted) return
    this.isPinging = true
    const { hangTimeout } = this.settings
    const silence = `It has not answered for ${formatDuration(hangTimeout)}.`
    const late = setTimeout(() => this.suspect(silence), hangTimeout).unref()
    const options = { timeout: NO_TIMEOUT_MS }
    const pinged = this.client.getProtocolEra() === 'modern' ? this.client.discover(options) : this.client.ping(options)
    const fault = await pinged.then(
      () => undefined,
      (error: unknown) => (error instanceof ProtocolError ? undefined : `It is out of reach: ${reasonFor(error)}.`)
    )
    clearTimeout(late)
    this.isPinging = false
    if (fault !== undefined) return this.suspect(fault)
    if (!this.doubt || this.session.signal.aborted) return
    clearInterval(this.doubt)
    this.doubt = undefined
    this.session.log('It has recovered.')
    this.session.offer(this.offers)
  }

  /** A server may be deaf only because a tool keeps it busy, so the calls under way keep their time. */
  private suspect(why: string): void {
    const { session, calls } = this
    if (calls.isIdle) return session.lose(why)
    if (this.doubt || session.signal.aborted) return
    session.log(`error: ${[why, this.lastWords(), 'It is out until it recovers.'].filter(Boolean).join(' ')}`)
    session.offer(new Map())
    this.doubt = setInterval(() => calls.isIdle && this.giveLastChance(why), IDLE_CHECK_MS)
  }

  /** The answer to a ping may come just behind that to the last call. */
  private giveLastChance(why: string): void {
    clearInterval(this.doubt)
    this.doubt = setTimeout(() => this.session.lose(why), Math.min(PING_EVERY_MS, this.settings.hangTimeout))
  }

  private readonly warn = (line: string) => {
    if (this.warned.has(line) || this.warned.size >= WARNINGS_KEPT) return
    this.warned.add(line)
    this.session.log(`warning: ${line}`)
  }
}
