/** `ctx.parent`: work in progress as text, so that its chain can pass through another process. */
import { z } from 'zod'
import { randomHex } from '../../protocol/chance.ts'
import { pack, unpack } from '../../protocol/codec.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { pathSchema, SPAN_HANDLE } from '../../protocol/envelopes.ts'
import { libraryError } from '../../protocol/errors.ts'
import { limits } from '../../protocol/limits.ts'
import type { Parent } from './call-options.ts'

const MAX_TOKEN_LENGTH = 32 * 1024
const tokenSchema = z.tuple([
  z.string(),
  z.string().regex(/^[0-9a-f]{32}$/),
  z.number().max(2 * limits.timeoutMs),
  pathSchema,
  z.string().regex(/^[0-9a-f]{32}$/),
  z.boolean(),
  z.string().regex(SPAN_HANDLE).nullable()
])
const NEVER_ABORTS = new AbortController().signal

export class ParentTokens {
  private readonly node: NodeContext
  private readonly running = new Map<string, Parent>()
  /** One entry for each piece of work, however often it reads its token. */
  private readonly names = new WeakMap<AbortSignal, string>()

  constructor(node: NodeContext) {
    this.node = node
  }

  issue(parent: Parent, whenEnded: (action: () => void) => void): string {
    const name = this.names.get(parent.signal) ?? randomHex(this.node.random, 12)
    if (!this.names.has(parent.signal)) {
      this.names.set(parent.signal, name)
      parent.span?.note(this.node.clock.now(), { type: 'delegated' })
      this.running.set(name, parent)
      whenEnded(() => this.running.delete(name))
    }
    const { deadline, id, isOfTask, parentSpan = null, path, traceId } = parent
    return pack([name, traceId, deadline - this.node.clock.now(), path, id, isOfTask, parentSpan]).toString('base64url')
  }

  /** At the node that issued it, a token also carries cancellation and derived keys, for as long as its work runs. */
  open(token: string): Parent {
    try {
      const [name, traceId, timeLeftMs, path, id, isOfTask, parentSpan] = tokenSchema.parse(
        unpack(Buffer.from(token.slice(0, MAX_TOKEN_LENGTH), 'base64url'))
      )
      const deadline = this.node.clock.now() + timeLeftMs
      return (
        this.running.get(name) ?? {
          traceId,
          id,
          isOfTask,
          parentSpan: parentSpan ?? undefined,
          deadline,
          path,
          signal: NEVER_ABORTS,
          lineageOf: undefined,
          onFailure() {}
        }
      )
    } catch {
      throw libraryError(
        'INVALID_OPTION',
        'The `parent` option is not a token. Give the whole of what `ctx.parent` returned.'
      )
    }
  }
}
