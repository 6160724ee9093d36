/** Task handles and dead letters whose every promise passes through a gate, such as "unless the process has died". */
import type { DeadLetters, Task } from '../api.ts'

export type Gate = <T>(work: () => Promise<T>) => Promise<T>

/** `find` is called inside the gate, at each use. */
export function gateTask(id: string, find: () => Task, gate: Gate): Task {
  return {
    id,
    accepted: () => gate(() => find().accepted()),
    result: () => gate(() => find().result()),
    status: () => gate(() => find().status()),
    answer: (value) => gate(() => find().answer(value)),
    cancel: () => gate(() => find().cancel()),
    async *updates(options) {
      const updates = await gate(async () => find().updates(options)[Symbol.asyncIterator]())
      yield* { [Symbol.asyncIterator]: () => ({ next: () => gate(() => updates.next()) }) }
    }
  }
}

export function gateDeadLetters(find: () => DeadLetters, gate: Gate, handle: (task: Task) => Task): DeadLetters {
  return {
    list: (options) => gate(() => find().list(options)),
    inspect: (id) => gate(() => find().inspect(id)),
    replay: (id, options) => gate(() => find().replay(id, options)).then(handle),
    discard: (id) => gate(() => find().discard(id))
  }
}
