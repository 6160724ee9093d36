/** Faults that the verdict must notice. They come between the witness and the node, as the node's own would. */
import { randomBytes } from 'node:crypto'
import { appendFileSync, openSync } from 'node:fs'
import { join } from 'node:path'

export function sabotage(node) {
  const leaked = []
  setInterval(() => {
    leaked.push(
      randomBytes(400_000).toString('hex'),
      openSync(process.execPath),
      setInterval(() => {}, 60_000)
    )
    appendFileSync(join(node.dir, 'litter'), randomBytes(400_000))
  }, 1000)
  const twice = (handler) => (input, ctx) => handler(input, ctx).then(() => handler(input, ctx))
  return {
    ...node,
    provide: (name, ...rest) => (name === 'once' ? node.provide(name, twice(rest[0])) : node.provide(name, ...rest)),
    task: (id) => ({ id, status: () => node.task('0'.repeat(32)).status() })
  }
}
