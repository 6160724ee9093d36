/** Tasks as the operator actions take and give them. */
import { z } from 'zod'
import type { TaskStatus } from '../api.ts'
import { listSchema } from '../delivery/tasks/task-interface.ts'
import { TASK_ID } from '../delivery/tasks/task-record.ts'
import { failureSchema } from '../protocol/failure.ts'
import { SECOND } from '../protocol/limits.ts'
import { whoSchema } from './metrics/schemas.ts'

export const LONGEST_WAIT_MS = 20 * SECOND

export const taskIdSchema = z.string().regex(TASK_ID, 'expected the id of a task')

export const taskStatusSchema = z.object({
  id: taskIdSchema,
  capability: z.string(),
  state: listSchema.shape.state.unwrap(),
  traceId: z.string(),
  attempts: z.int(),
  sentAt: z.string(),
  provider: whoSchema.optional(),
  asks: z.object({ id: z.string(), question: z.unknown() }).optional(),
  error: failureSchema.pick({ code: true, message: true, outcome: true }).optional()
}) satisfies z.ZodType<TaskStatus>

export const deadLetterSchema = taskStatusSchema.extend({ input: z.unknown() })

export const updatePageSchema = z.object({
  items: z.array(
    z.discriminatedUnion('type', [
      z.object({ id: z.string(), type: z.literal('progress'), update: z.unknown() }),
      z.object({ id: z.string(), type: z.literal('restart') }),
      z.object({ id: z.string(), type: z.literal('ask'), question: z.unknown() })
    ])
  ),
  next: z.int(),
  edition: z.string(),
  isOver: z.boolean()
})
