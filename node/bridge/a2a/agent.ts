/** An A2A agent as its card describes it. */
import { AGENT_CARD_PATH, A2A_VERSION_HEADER, AgentCard } from '@a2a-js/sdk'
import {
  Client,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
  TenantTransportDecorator
} from '@a2a-js/sdk/client'
import { A2A_VERSION } from '../../a2a/wire.ts'
import { excerptOf } from '../../common/words.ts'
import { messageOf } from '../../failure.ts'
import { Endpoint } from '../../http/endpoint.ts'
import { Broken, fetchOver, NotA2a } from './fetch.ts'
import type { A2aSettings } from './settings.ts'

const legacyCompat = { enabled: true }
const FACTORIES = new Map([
  ['JSONRPC', JsonRpcTransportFactory],
  ['HTTP+JSON', RestTransportFactory]
] as Array<[string, typeof JsonRpcTransportFactory | typeof RestTransportFactory]>)

/** Without any credentials in it. */
const shown = ({ origin, pathname }: URL) => origin + pathname

function cardUrlOf(given: string): URL {
  const url = new URL(given)
  if (!url.pathname.endsWith('.json')) url.pathname = url.pathname.replace(/\/?$/, `/${AGENT_CARD_PATH}`)
  return url
}

export class CardReader {
  private readonly url: URL
  private readonly endpoint: Endpoint

  constructor({ url, headers }: A2aSettings) {
    this.url = cardUrlOf(url)
    this.endpoint = new Endpoint(this.url, headers)
  }

  async read(signal: AbortSignal): Promise<AgentCard> {
    let text: string | undefined
    try {
      const response = await fetchOver(this.endpoint)(this.url, {
        headers: { [A2A_VERSION_HEADER]: A2A_VERSION },
        signal
      })
      const written = JSON.parse((text = await response.text()))
      const isCurrent = 'supportedInterfaces' in written
      const card = isCurrent
        ? AgentCard.fromJSON(written)
        : new DefaultAgentCardResolver({ legacyCompat }).normalizeAgentCard(written)
      if (card.supportedInterfaces.length > 0 && card.name) return card
    } catch (cause) {
      if (text === undefined) {
        const fault = cause instanceof Broken || cause instanceof NotA2a ? cause.message : `sent ${messageOf(cause)}`
        throw new Error(`The agent at ${shown(this.url)} ${fault.replace(/\.$/, '')}.`, { cause })
      }
    }
    throw new Error(`${shown(this.url)} is not an agent card with a name and an address. It says: ${excerptOf(text)}`)
  }
}

export class Agent {
  readonly card: AgentCard
  private readonly url: URL
  private readonly endpoint: Endpoint
  private readonly binding: AgentCard['supportedInterfaces'][number]

  constructor(card: AgentCard, settings: A2aSettings) {
    const usable = card.supportedInterfaces.filter(({ protocolBinding }) =>
      FACTORIES.has(protocolBinding.toUpperCase())
    )
    const binding = usable.find(({ protocolVersion }) => protocolVersion.startsWith('1.')) ?? usable[0]
    if (!binding) {
      const offered = excerptOf(card.supportedInterfaces.map(({ protocolBinding }) => protocolBinding).join(', '))
      throw new Error(`The agent speaks ${offered}, and the bridge needs JSONRPC or HTTP+JSON.`)
    }
    const address = settings.endpoint ?? binding.url
    const advice = 'Give the right address as `endpoint`.'
    if (!/^https?:\/\//i.test(address) || !URL.canParse(address))
      throw new Error(`The agent's card gives the address "${excerptOf(address)}", which is not an HTTP URL. ${advice}`)
    this.url = new URL(address)
    if (settings.headers && !settings.endpoint && this.url.origin !== new URL(settings.url).origin)
      throw new Error(`The agent's card leads to ${this.url.origin}, which is not given your headers. ${advice}`)
    this.binding = { ...binding, url: this.url.href }
    this.card = { ...card, supportedInterfaces: [this.binding] }
    this.endpoint = new Endpoint(this.url, settings.headers)
  }

  /** Completes "The agent …" if it takes no connections. */
  async probe(): Promise<string | undefined> {
    const fault = await this.endpoint.probe()
    return fault && `cannot be reached at ${shown(this.url)} (${fault})`
  }

  async client(onConnected: () => void): Promise<Client> {
    const { protocolBinding, tenant, url } = this.binding
    const Factory = FACTORIES.get(protocolBinding.toUpperCase())!
    const factory = new Factory({ fetchImpl: fetchOver(this.endpoint, onConnected), legacyCompat })
    const transport = await factory.create(url, this.card)
    return new Client(tenant ? new TenantTransportDecorator(transport, tenant) : transport, this.card)
  }
}
