import { InDoubt, Refusal, UsageError } from '../failure.ts'
import { jsonLines } from '../json.ts'
import { withTask } from '../tasks/find-task.ts'
import { isProvided, isTaken } from '../tasks/hand-over.ts'
import { printTask } from '../tasks/render.ts'
import { hint, print } from '../terminal.ts'
import { tasks, type ListFlags } from './tasks.ts'

type Action = 'list' | 'inspect' | 'replay' | 'discard'

export async function dead(action: Action, id: string | undefined, flags: ListFlags & { force?: true }): Promise<void> {
  if (flags.force && action !== 'replay') throw new UsageError('--force belongs to `reach dead replay`.')
  if (action === 'list') {
    if (id !== undefined) throw new UsageError(`To see one dead letter: reach dead inspect ${id}`)
    return tasks({ ...flags, state: 'dead' })
  }
  if (id === undefined) throw new UsageError(`Name the task, as \`reach dead\` lists it: reach dead ${action} <id>`)
  await withTask(id, flags, async (task, node, isInCommandFolder) => {
    const { deadLetters } = node
    if (action === 'inspect') return printTask(await deadLetters.inspect(id), flags.json)
    if (action === 'discard') {
      await deadLetters.discard(id)
      return flags.json ? print(jsonLines({ id, discarded: true })) : hint(`Discarded ${id}.`)
    }
    if (isInCommandFolder) {
      const { capability } = await deadLetters.inspect(id)
      if (!(await isProvided(node, capability)))
        throw new Refusal(`No agent provides "${capability}", so the task stays a dead letter. Start one first.`)
    }
    await deadLetters.replay(id, { force: flags.force })
    print(flags.json ? jsonLines({ id, replayed: true }) : id)
    if (!isInCommandFolder || (await isTaken(task))) return
    // If it was refused, this throws the reason.
    if ((await task.status()).state === 'dead') await task.result()
    // Canceling it would throw the dead letter's input away.
    throw new InDoubt(
      'The task is replayed, but no provider has taken it, and no node that stays up holds it. It goes out with a ' +
        `later command from this home. Wait for it with \`reach task ${id} --follow\`, or end it with --cancel.`
    )
  })
}
