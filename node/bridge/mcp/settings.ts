/** One entry of `bridges.mcp` in reach.yaml. */
import { capabilityNameSchema } from 'agent-reach'
import { z } from 'zod'
import { durationUpTo } from '../../config/values.ts'
import { toolPatterns } from '../../mcp/shared.ts'
import { commandKeys, headers, url } from '../../provide/config.ts'
import { commonKeys } from '../settings.ts'

/** As a prefix, it stands for the name that the server gives itself. */
export const SERVERS_NAME = '*'

export const mcpBridgeSchema = z
  .strictObject({
    command: commandKeys.command.describe('The server and its arguments, run with no shell.'),
    cwd: commandKeys.cwd,
    env: commandKeys.env,
    url: url.optional().describe("The server's Streamable HTTP endpoint."),
    headers: headers.optional().describe('Added to each request to the server.'),
    prefix: z
      .union([z.literal(['', SERVERS_NAME]), capabilityNameSchema])
      .optional()
      .describe(`Goes before each tool's name. Defaults to the bridge's name. "*" is the server's own, and "" none.`),
    tools: toolPatterns.optional().describe('The tools to share, where * stands for any text. Defaults to all.'),
    hide: toolPatterns.default([]).describe('Tools to leave out all the same.'),
    idempotent: toolPatterns.default([]).describe('Tools that may run twice, besides those that only read.'),
    concurrency: z.int().min(1).optional().describe('How many calls of one tool run at once. Defaults to 256.'),
    timeout: durationUpTo('20d').optional().describe('For calls that give none. Defaults to 2m.'),
    serial: z.boolean().default(false).describe('Give the server one call at a time, whatever the tool.'),
    roots: z.boolean().default(false).describe('Let the server ask a caller for its roots.'),
    hangTimeout: durationUpTo('1d')
      .prefault('20s')
      .describe('How long the server may leave a ping unanswered, or a call after junk.'),
    ...commonKeys
  })
  .superRefine((given, context) => {
    const refuse = (key: string, message: string) => context.addIssue({ code: 'custom', path: [key], message })
    if (!given.url === !given.command) return refuse('command', 'expected either `command` or `url`, and not both')
    for (const key of given.url ? (['cwd', 'env'] as const) : (['headers'] as const)) {
      if (given[key]) refuse(key, `applies only with ${given.url ? 'a command' : 'a URL'}`)
    }
  })

export type McpBridgeSettings = z.output<typeof mcpBridgeSchema>
