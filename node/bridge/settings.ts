/** The settings that every kind of bridge has. */
import { checkShortName } from 'agent-reach/admin'
import { z } from 'zod'
import { durationUpTo, readBy } from '../config/values.ts'

const common = z.object({
  required: z
    .boolean()
    .default(false)
    .describe('If the bridge cannot connect when the node starts, fail in place of trying again.'),
  startTimeout: durationUpTo('1h').prefault('1m').describe('How long one attempt to connect may take.')
})

/** To spread into each kind's schema. */
export const commonKeys = common.shape
export type CommonSettings = z.output<typeof common>

export const bridgeName = readBy((name) => checkShortName('agent', name))
