/** An entry of `bridges.a2a` in reach.yaml. */
import { capabilityNameSchema } from 'agent-reach'
import { z } from 'zod'
import { durationUpTo } from '../../config/values.ts'
import { headers, url } from '../../provide/config.ts'
import { commonKeys } from '../settings.ts'

const skillIds = z.array(z.string().min(1))

export const a2aSettingsSchema = z.strictObject({
  url: url.describe("The agent's address, or that of its card."),
  endpoint: url.optional().describe('Where to send messages, in place of the address in the card.'),
  headers: headers.optional(),
  prefix: capabilityNameSchema.optional().describe("Begins each capability's name. Defaults to the card's name."),
  skills: skillIds.min(1).optional().describe('The ids of the skills to share. Defaults to all.'),
  idempotent: skillIds.default([]).describe('The skills that are harmless to run twice, or * for all.'),
  concurrency: z.int().min(1).max(10_000).optional().describe('How many tasks of each skill run at once.'),
  timeout: durationUpTo('20d').optional().describe('For calls that give none.'),
  checkEvery: durationUpTo('1h')
    .refine((ms) => ms >= 50, 'expected at least 50ms')
    .prefault('5s')
    .describe('How often the card is read again, which also checks the agent.'),
  ...commonKeys
})

export type A2aSettings = z.output<typeof a2aSettingsSchema>
