/** How a capability describes itself to an A2A client, and how a message fits its input. */
import type { CapabilityInfo, ReachNode } from 'agent-reach'
import { z } from 'zod'
import { formatJson, jsonOrText } from '../json.ts'
import { A2A_TAG, A2A_VERSION, valueOf, type Part } from './wire.ts'

const FRESH_MS = 1000
const MODES = ['text/plain', 'application/json', 'application/octet-stream']

/** The team's capabilities by name. One listing serves all the requests of a second. */
export class Descriptions {
  private readonly node: ReachNode
  private listing: { at: number; all: Promise<CapabilityInfo[]> } | undefined

  constructor(node: ReachNode) {
    this.node = node
  }

  async of(capability: string): Promise<CapabilityInfo | undefined> {
    const among = (all: CapabilityInfo[]) =>
      all.find(({ name }) => name === capability) ?? all.find(({ aliases }) => aliases?.includes(capability))
    const known = this.listing && performance.now() - this.listing.at < FRESH_MS && among(await this.listing.all)
    if (known) return known
    this.listing = { at: performance.now(), all: this.node.find() }
    return among(await this.listing.all)
  }
}

/** Without `info` it says only how to get in, and is the same for a name that nobody provides. */
export function cardOf(name: string, url: string, info?: CapabilityInfo): object {
  const description = info?.description || `The capability ${name}.`
  const isBridged = info?.providers.every(({ tags }) => A2A_TAG in tags)
  const schema =
    info?.input === undefined || isBridged ? '' : `\n\nIts input, as JSON Schema: ${formatJson(info.input, 0)}`
  return {
    name,
    description,
    version: info?.providers.find(({ version }) => version)?.version ?? '0.0.0',
    supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: A2A_VERSION }],
    capabilities: { streaming: true, pushNotifications: false, extendedAgentCard: true },
    securitySchemes: { token: { httpAuthSecurityScheme: { scheme: 'Bearer' } } },
    securityRequirements: [{ schemes: { token: { list: [] } } }],
    defaultInputModes: MODES,
    defaultOutputModes: MODES,
    skills: [{ id: name, name, description: description + schema, tags: name.split(/[./]/).filter(Boolean) }]
  }
}

const shapeSchema = z.object({
  type: z.enum(['object', 'array', 'number', 'integer', 'boolean']),
  properties: z.record(z.string(), z.any()).default({}),
  required: z.array(z.string()).optional()
})

/** Many clients send only text, so text is made to fit a schema that takes none, where there is one way to do so. */
export async function inputFor(parts: Part[], describe: () => Promise<CapabilityInfo | undefined>): Promise<unknown> {
  const value = valueOf(parts)
  const shape = typeof value === 'string' ? shapeSchema.safeParse((await describe())?.input).data : undefined
  if (!shape) return value
  const { type, properties, required = Object.keys(properties) } = shape
  const parsed = jsonOrText(value)
  if (type !== 'object' || Object.getPrototypeOf(parsed ?? 0) === Object.prototype) return parsed
  return required.length === 1 && properties[required[0]!]?.type === 'string' ? { [required[0]!]: value } : value
}
