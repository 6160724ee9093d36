import type { TaskStatus } from '../../api.ts'
import { decodeValue } from '../../protocol/values.ts'
import type { StoredTask } from './stored-task.ts'
import { statusOf, type TaskRecord } from './task-record.ts'

export type Saved = StoredTask & { saved: TaskRecord }

/** What is on the disk, with how far an unfinished task has got and what it asks. */
export function liveStatus({ id, saved, progress, updates }: Saved): TaskStatus {
  if (saved.state !== 'waiting') return statusOf(id, saved)
  const question = updates?.openQuestions[0]
  return {
    ...statusOf(id, saved, progress),
    ...(question && { asks: { id: question.id, question: decodeValue(question.body) } })
  }
}
