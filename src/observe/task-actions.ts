/** The `reach.task.*` and `reach.dead.*` capabilities: what other nodes may ask of one of this node's tasks. */
import { z } from 'zod'
import type { CapabilityOptions, Context } from '../api.ts'
import type { Caller } from '../delivery/calling/caller.ts'
import { noSuchTask } from '../delivery/tasks/local-desk.ts'
import type { TaskDesk } from '../delivery/tasks/task-desk.ts'
import { isLibraryError } from '../protocol/errors.ts'
import { defaults, SECOND } from '../protocol/limits.ts'
import { mayActFor } from '../protocol/principal.ts'
import type { ActionHost } from './host.ts'
import { relayed } from './relayed-errors.ts'
import { deadLetterSchema, LONGEST_WAIT_MS, taskIdSchema, taskStatusSchema, updatePageSchema } from './task-schemas.ts'

/** The other slots answer at once, so any number of long waits cannot hold up one that is over. */
const MOST_PARKED = defaults.concurrency / 2

const byId = z.strictObject({ id: taskIdSchema })
const position = z.int().min(0)
const edition = z.string().optional()
const waitSchema = byId.extend({
  until: z.enum(['accepted', 'updates', 'result']),
  position: position.default(0),
  edition,
  waitMs: z.number().min(0).max(LONGEST_WAIT_MS).default(LONGEST_WAIT_MS)
})

export function askIfWanted(caller: Caller, sender: string, id: string): Promise<boolean> {
  return caller.call('reach.task.wanted', { id }, { to: sender, timeoutMs: 5 * SECOND, waitForProvider: false })
}

export function provideTaskActions({ node, capabilities, loaded, closing }: ActionHost, desk: TaskDesk): void {
  function provide<Input extends { id: string }>(
    name: string,
    options: CapabilityOptions & { input: z.ZodType<Input> },
    action: (input: Input, ctx: Context) => Promise<unknown>
  ): void {
    const handler = async (input: Input, ctx: Context) => {
      await loaded
      // Any member gets this far, so that a refusal cannot show which tasks exist.
      if (!mayActFor(ctx.caller, node.self.principal)) throw relayed(noSuchTask(input.id))
      return action(input, ctx).catch((error: unknown) => Promise.reject(relayed(error)))
    }
    capabilities.provideBuiltIn(name, options, handler, 'members')
  }

  // For providers, which are of other agents. Only the one that holds a task learns that it exists.
  const isWanted = async ({ id }: { id: string }, { caller }: Context) => {
    await loaded
    return desk.status(id).then(
      ({ state, provider }) => provider?.id === caller.id && ['waiting', 'accepted', 'running'].includes(state),
      (error: unknown) => !isLibraryError(error) || error.code !== 'NO_SUCH_TASK'
    )
  }
  const description = 'Whether a task is unfinished, and with the caller'
  capabilities.provideBuiltIn(
    'reach.task.wanted',
    { description, input: byId, output: z.boolean() },
    isWanted,
    'members'
  )

  const parked = new Set<AbortController>()
  closing.addEventListener('abort', () => parked.forEach((wait) => wait.abort()))

  async function isReady(input: z.output<typeof waitSchema>, { signal }: Context): Promise<boolean> {
    const { id, until } = input
    const wait = new AbortController()
    const mayPark = parked.size < MOST_PARKED && !closing.aborted
    if (mayPark) parked.add(wait)
    signal.addEventListener('abort', () => wait.abort())
    const timer = node.clock.after(mayPark ? input.waitMs : 0, () => wait.abort())
    try {
      await (until === 'updates' ? desk.updates(id, input, wait.signal) : desk[until](id, wait.signal))
      return true
    } catch (error) {
      // A failure is an answer too, which the action itself then gives.
      return error !== wait.signal.reason
    } finally {
      timer.cancel()
      parked.delete(wait)
    }
  }

  provide(
    'reach.task.wait',
    {
      description: 'Waits a while, and tells whether the named action would answer at once',
      input: waitSchema,
      output: z.boolean()
    },
    isReady
  )
  provide('reach.task.status', { description: "A task's state", input: byId, output: taskStatusSchema }, ({ id }) =>
    desk.status(id)
  )
  provide('reach.task.accepted', { description: 'Ends once a provider has the task', input: byId }, ({ id }, ctx) =>
    desk.accepted(id, ctx.signal)
  )
  provide('reach.task.result', { description: "A task's result, or its failure", input: byId }, ({ id }, ctx) =>
    desk.result(id, ctx.signal)
  )
  provide(
    'reach.task.updates',
    { description: "A task's next updates", input: byId.extend({ position, edition }), output: updatePageSchema },
    (input, ctx) => desk.updates(input.id, input, ctx.signal)
  )
  provide(
    'reach.task.answer',
    {
      description: "Answers one of a task's open questions, by default the oldest",
      input: byId.extend({ value: z.unknown().optional(), question: z.string().optional() })
    },
    ({ id, value, question }) => desk.answer(id, value, question)
  )
  provide('reach.task.cancel', { description: 'Cancels a task', input: byId, output: taskStatusSchema }, ({ id }) =>
    desk.cancel(id)
  )
  provide(
    'reach.dead.inspect',
    { description: 'A dead letter, with its input', input: byId, output: deadLetterSchema },
    ({ id }) => desk.inspect(id)
  )
  provide(
    'reach.dead.replay',
    { description: 'Sends a dead letter again', input: byId.extend({ force: z.boolean().default(false) }) },
    ({ id, force }) => desk.replay(id, force)
  )
  provide('reach.dead.discard', { description: 'Deletes a dead letter', input: byId }, ({ id }) => desk.discard(id))
}
