import type { JoinOptions } from '../cli/join.ts'
import { readInput } from '../cli/read-input.ts'
import { stopSignal } from '../cli/signals.ts'
import { withTask } from '../tasks/find-task.ts'
import { follow } from '../tasks/follow.ts'
import { printTask } from '../tasks/render.ts'
import { hint, note } from '../terminal.ts'

interface Flags extends JoinOptions {
  follow?: true
  cancel?: true
  answer?: string
  json?: true
}

export async function task(id: string, flags: Flags): Promise<void> {
  const answer = flags.answer === undefined ? undefined : { value: await readInput(flags.answer, 'the answer') }
  await withTask(id, flags, async (handle) => {
    if (answer) await handle.answer(answer.value)
    if (flags.follow) return follow(handle, stopSignal())
    const status = await (flags.cancel ? handle.cancel() : handle.status())
    if (flags.cancel && status.state !== 'canceled') note('note: The task had ended already, so nothing was canceled.')
    printTask(status.state === 'done' ? { ...status, result: await handle.result() } : status, flags.json)
    if (['waiting', 'accepted'].includes(status.state))
      hint(`\`reach trace ${status.traceId}\` says what it waits for.`)
  })
}
