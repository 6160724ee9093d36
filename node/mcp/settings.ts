/** The `mcp` section of reach.yaml. */
import { z } from 'zod'
import { toolPatterns } from './shared.ts'

export const mcpSchema = z
  .strictObject({
    tools: toolPatterns.default([]).describe('The capabilities to offer as tools of their own. * stands for any text.')
  })
  .describe('Serves the team to MCP clients, at /mcp of the HTTP API.')
