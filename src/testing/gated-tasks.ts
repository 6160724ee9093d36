/** Task handles and dead letters whose every promise passes through a gate, such as "unless the process has died". */
import type { DeadLetters, Task } from '../api.ts'

export type Gate = <T>(work: () => Promise<T>) => Promise<T>

/** `find` is called inside the gate, at each use. */
export function gateTask(id: string, find: () => Task, gate: Gate): Task {
  return {
    id,
    accepted: (options) => gate(() => find().accepted(options)),
    result: (options) => gate(() => find().result(options)),
    status: () => gate(() => find().status()),
    answer: (value, options) => gate(() => find().answer(value, options)),
    cancel: () => gate(() => find().cancel()),
    updates: (options) => gateItems(() => find().updates(options), gate),
    events: (options) => gateItems(() => find().events(options), gate)
  }
}

async function* gateItems<Item>(find: () => AsyncIterable<Item>, gate: Gate): AsyncIterable<Item> {
  const items = await gate(async () => find()[Symbol.asyncIterator]())
  yield* { [Symbol.asyncIterator]: () => ({ next: () => gate(() => items.next()) }) }
}

export function gateDeadLetters(find: () => DeadLetters, gate: Gate, handle: (task: Task) => Task): DeadLetters {
  return {
    list: (options) => gate(() => find().list(options)),
    inspect: (id) => gate(() => find().inspect(id)),
    replay: (id, options) => gate(() => find().replay(id, options)).then(handle),
    discard: (id) => gate(() => find().discard(id))
  }
}
