/** What A2A knows of a task and the node does not: its context, its messages and when it last changed. */
import { createHash } from 'node:crypto'
import { openStore } from 'agent-reach/admin'
import { formatJson, parseJson } from '../json.ts'
import type { Message } from './wire.ts'

export interface Entry {
  id: string
  capability: string
  contextId: string
  /** Its provider is a bridged agent. */
  isBridged: boolean
  state: string
  /** Milliseconds since 1970. */
  updatedAt: number
}

/** What became of a message. */
export interface Receipt {
  id: string
  fingerprint: string
  /** The question that it answers, if it is a follow-up. */
  question?: string
}

type Store = Awaited<ReturnType<typeof openStore>>
type Change = [key: string, value: unknown]

const PAGE = 256
/** A longer history loses its oldest messages. */
const MAX_HISTORY_LENGTH = 64 * 1024

export const digestOf = (value: unknown) => createHash('sha256').update(formatJson(value, 0)).digest('hex')

const decode = (bytes: Uint8Array): any => parseJson(Buffer.from(bytes).toString())
/** No capability's name holds a space. Every value has the `id` of its task, and is swept with it. */
const keyOf = (kind: string, capability: string, name: string) => `${kind} ${capability} ${name}`
const entryChange = (entry: Entry): Change => [keyOf('task', entry.capability, entry.id), entry]

export class Register {
  private readonly store: Store

  private constructor(store: Store) {
    this.store = store
  }

  static async open(folder: string): Promise<Register> {
    return new Register(await openStore(folder))
  }

  entry(capability: string, id: string): Promise<Entry | undefined> {
    return this.get(keyOf('task', capability, id))
  }

  receipt(capability: string, messageId: string): Promise<Receipt | undefined> {
    return this.get(keyOf('message', capability, digestOf(messageId)))
  }

  /** The id of the latest task of a context. */
  async latestIn(capability: string, contextId: string): Promise<string | undefined> {
    return (await this.get(keyOf('context', capability, digestOf(contextId))))?.id
  }

  async history({ capability, id }: Entry): Promise<Message[]> {
    return (await this.get(keyOf('history', capability, id)))?.messages ?? []
  }

  async *entries(capability?: string): AsyncGenerator<Entry> {
    for await (const page of this.pages(capability === undefined ? 'task ' : keyOf('task', capability, '')))
      for (const [, entry] of page) yield entry
  }

  /** Resolves once it is synced. */
  noteMessage(entry: Entry, messageId: string, receipt: Receipt, history: Message[]): Promise<void> {
    const { capability, contextId, id } = entry
    let room = MAX_HISTORY_LENGTH
    const firstKept = history.findLastIndex((message) => (room -= formatJson(message, 0).length) < 0) + 1
    const changes: Change[] = [
      [keyOf('message', capability, digestOf(messageId)), receipt],
      [keyOf('history', capability, id), { id, messages: history.slice(firstKept) }]
    ]
    if (receipt.question === undefined)
      changes.push(entryChange(entry), [keyOf('context', capability, digestOf(contextId)), { id }])
    return this.write(changes, true)
  }

  /** Not synced, since the node has the state too. */
  update(entry: Entry): Promise<void> {
    return this.write([entryChange(entry)], false)
  }

  async sweep(isGone: (id: string) => Promise<boolean>): Promise<void> {
    for await (const page of this.pages('')) {
      for (const [key, { id }] of page) {
        // A context's key may have gone to a newer task meanwhile.
        if ((await isGone(id)) && (await this.get(key))?.id === id) await this.write([[key, undefined]], false)
      }
    }
  }

  close(): Promise<void> {
    return this.store.close()
  }

  private async *pages(prefix: string): AsyncGenerator<Array<[string, any]>> {
    const bounds = { from: prefix || 'a', before: `${prefix}\u{10ffff}`, limit: PAGE }
    for (let page; (page = await this.store.range(bounds)).length > 0; bounds.from = `${page.at(-1)![0]}\0`)
      yield page.map(([key, bytes]) => [key, decode(bytes)])
  }

  private async get(key: string): Promise<any> {
    const bytes = await this.store.get(key)
    return bytes && decode(bytes)
  }

  private write(changes: Change[], sync: boolean): Promise<void> {
    const encode = (value: unknown) => (value === undefined ? undefined : Buffer.from(formatJson(value, 0)))
    return this.store.write(
      changes.map(([key, value]) => [key, encode(value)]),
      { sync }
    )
  }
}
