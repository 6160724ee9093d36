/** Every setting of `reach.yaml`. Its variables, its flags and the published JSON Schema all follow from this. */
import { checkShortName, inspectInvite, nodeOptionsSchema, parseAddress } from 'agent-reach/admin'
import { z } from 'zod'
import { bridgesSchema } from '../bridge/kinds.ts'
import { httpSettingsSchema } from '../http/settings.ts'
import { mcpSchema } from '../mcp/settings.ts'
import { capabilitiesSchema, subscriptionsSchema } from '../provide/config.ts'
import { logSchema, otlpSchema } from '../up/observing.ts'
import { durationUpTo, readBy, size } from './values.ts'

const library = nodeOptionsSchema.shape

function addresses(use: Parameters<typeof parseAddress>[0]) {
  const address = readBy((text) => parseAddress(use, text))
  const error = 'expected host:port as in 127.0.0.1:4001, or a list of such addresses'
  return z
    .union([address.transform((one) => [one]), z.array(address)], { error })
    .pipe(library.listen.unwrap() as z.ZodType<string[], string[]>)
    .optional()
}

const shortName = (kind: 'agent' | 'team') => readBy((name) => checkShortName(kind, name))
const path = z.string().min(1, 'is empty: expected a path')

/** These go to `createNode` under the same names, so a new option of the library takes one line here. */
export const nodeSettings = {
  name: shortName('agent').optional().describe("The agent's name. Defaults to the invite's, or else to seed."),
  team: shortName('team').optional().describe("One of the home's teams, in place of its current one."),
  bootstrap: addresses('bootstrap').describe("Members to join through, besides the invite's seeds."),
  listen: addresses('listen').describe('Where to listen for peers. Defaults to loopback, unless a seed is elsewhere.'),
  announce: addresses('announce').describe('What peers should dial, if not the listen address.'),
  relay: z.boolean().optional().describe('Carry connections for members and partners that cannot dial each other.'),
  via: addresses('via').describe("Relays to reserve at, such as a partner's. The team's own are found by themselves."),
  dir: path.optional().describe('The data folder. Defaults to one under REACH_HOME.'),
  tags: library.tags.describe('Labels that callers can choose by.'),
  weight: library.weight.describe("This node's share of work, relative to other providers."),
  tracing: library.tracing.describe('Record and count calls and jobs.'),
  maxStoredBytes: size.optional().describe('The room for tasks, keys and results. Defaults to 1GiB.')
}

const http = z.union([httpSettingsSchema.shape.listen.unwrap().transform((listen) => ({ listen })), httpSettingsSchema])

export const configSchema = z.strictObject({
  $schema: z.string().optional().describe('For editors.'),
  ...nodeSettings,
  invite: readBy(inspectInvite).optional().describe('The invite to join with. It is a secret.'),
  inviteFile: path
    .refine((text) => !/^\s*reach1_[\w\s-]{100}/.test(text), 'expected a path, and this is the invite itself')
    .optional()
    .describe('A file that holds the invite. A renewed one is taken up without a restart.'),
  requireInvite: z.boolean().default(false).describe("Without an invite, fail in place of joining the home's team."),
  keeper: z.boolean().default(true).describe('Hold tasks for `reach send`.'),
  grace: durationUpTo('20d').prefault('10s').describe('How long work under way may take to finish, after SIGTERM.'),
  http: http
    .transform((given) => httpSettingsSchema.parse(given))
    .optional()
    .describe('Serves the HTTP API: an address, or its settings.'),
  log: logSchema,
  otlp: otlpSchema,
  capabilities: capabilitiesSchema.optional(),
  subscriptions: subscriptionsSchema.optional(),
  bridges: bridgesSchema.optional(),
  mcp: mcpSchema.optional()
})

export type Settings = z.output<typeof configSchema>

/** What every command that joins a team takes. The rest is for `reach up`. */
export const JOINING = ['team', 'bootstrap', 'invite', 'inviteFile', 'requireInvite'] as const

export function jsonSchema(): object {
  const generated = z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7', unrepresentable: 'any' })
  return { title: 'reach.yaml', description: 'The settings of `reach up`.', ...generated }
}
