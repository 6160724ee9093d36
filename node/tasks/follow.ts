/** Shows a task's updates and questions as they come, and then its result. */
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Task, TaskStatus } from 'agent-reach'
import { Interrupted, isReachError } from '../failure.ts'
import { jsonLines } from '../json.ts'
import { askUser, canAsk, showQuestion, showRestart, showUpdate } from '../cli/progress.ts'
import { note, print } from '../terminal.ts'

const LOOK_FOR_QUESTIONS_MS = 250

export async function follow(task: Task, stop: AbortSignal): Promise<void> {
  const over = new AbortController()
  const interrupted = async () => {
    if (!stop.aborted) await once(stop, 'abort', over)
    throw new Interrupted(`No longer following. The task goes on; to end it: reach task ${task.id} --cancel`)
  }
  try {
    print(jsonLines(await Promise.race([readToEnd(task), relayQuestions(task, over.signal), interrupted()])))
  } finally {
    over.abort()
  }
}

async function readToEnd(task: Task): Promise<unknown> {
  for await (const update of task.updates({ onRestart: showRestart })) showUpdate(update)
  return task.result()
}

/** Ends only by rejecting, once `over` aborts. */
async function relayQuestions(task: Task, over: AbortSignal): Promise<never> {
  let open: { id: string; prompt: AbortController } | undefined
  let wasReached = false
  try {
    for (;;) {
      await sleep(LOOK_FOR_QUESTIONS_MS, undefined, { signal: over })
      // Its node may be restarting. If it stays away, the wait for updates says so.
      const status = await task.status().catch(() => undefined)
      over.throwIfAborted()
      if (!status && wasReached)
        note('note: The node that keeps the task does not answer. Waiting for it to come back.')
      wasReached = status !== undefined
      if (!status || status.asks?.id === open?.id) continue
      // Answered from elsewhere, so what is typed now must not go to the next question.
      open?.prompt.abort()
      open = status.asks && { id: status.asks.id, prompt: new AbortController() }
      if (open) void relay(task, status.asks!, open.prompt.signal)
    }
  } finally {
    open?.prompt.abort()
  }
}

async function relay(
  task: Task,
  { id, question }: NonNullable<TaskStatus['asks']>,
  outdated: AbortSignal
): Promise<void> {
  const elsewhere = `Answer with: reach task ${task.id} --answer <json>`
  if (!canAsk()) {
    showQuestion(question)
    return note(elsewhere)
  }
  try {
    await task.answer(await askUser(question, outdated), { question: id })
  } catch (error) {
    if (!outdated.aborted) note(isReachError(error) ? `warning: ${error.message}` : '', elsewhere)
  }
}
