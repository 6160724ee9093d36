/** `reach.tasks.list` and `reach.tasks.hold`: this node's tasks as a whole. */
import { z } from 'zod'
import type { Context } from '../api.ts'
import { listSchema, type TaskInterface } from '../delivery/tasks/task-interface.ts'
import { quote, ReachError } from '../protocol/errors.ts'
import { isOperatorOf, type Principal } from '../protocol/principal.ts'
import { mayRequest } from '../trust/invite-limits.ts'
import type { ActionHost } from './host.ts'
import { taskIdSchema, taskStatusSchema } from './task-schemas.ts'

/** A node with this tag says that it stays up, and agrees to send others' tasks as its own. */
export const KEEPER_TAG = 'reach.keeper'

const holdSchema = z.strictObject({
  capability: z.string(),
  input: z.unknown().optional(),
  /** Those of `send`, which checks them. */
  options: z.record(z.string(), z.unknown()).default({})
})
type Hold = z.output<typeof holdSchema>

export function provideOutboxActions(host: ActionHost, tasks: TaskInterface, tags: Record<string, string>): void {
  const { capabilities, loaded, node } = host
  capabilities.provideBuiltIn(
    'reach.tasks.list',
    {
      description: "One node's tasks. Those in the state `dead` are its dead letters",
      input: listSchema.default({}),
      output: z.array(taskStatusSchema)
    },
    (options) => loaded.then(() => tasks.list(options)),
    'agent'
  )

  const hold = async (order: Hold, { caller }: Context) => {
    const fault = KEEPER_TAG in tags ? faultOf(order, caller, node.self.principal) : 'holds no tasks for others'
    if (fault) throw new ReachError('DENIED', `"${node.self.principal.agent}" ${fault}.`, { outcome: 'not-run' })
    await loaded
    try {
      // Not through `ctx`, since the task must outlive this call.
      return (await tasks.send(order.capability, order.input, order.options)).id
    } catch (error) {
      if (!(error instanceof ReachError)) throw error
      throw new ReachError(error.code, error.message, { outcome: error.outcome, final: true })
    }
  }
  const description = 'Makes a node that stays up send a task as its own, and gives the id'
  capabilities.provideBuiltIn(
    'reach.tasks.hold',
    { description, input: holdSchema, output: taskIdSchema },
    hold,
    'agent'
  )
}

/** The handler will see the keeper as its caller, with the keeper's name, roles and keys. */
function faultOf({ capability, options }: Hold, caller: Principal, keeper: Principal): string | undefined {
  if (!mayRequest(caller, capability)) return `would send ${quote(capability)}, which this invite may not call`
  if (options.key !== undefined && caller.agent !== keeper.agent)
    return `holds no task with a key for "${caller.agent}": a key belongs to one agent, so a repeat could run twice`
  const lacking = keeper.roles.find((role) => !caller.roles.includes(role))
  if (lacking === undefined || isOperatorOf(caller, keeper)) return undefined
  return `would send the task with the role "${lacking}", which this invite lacks`
}
