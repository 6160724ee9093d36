/** What A2A knows of a task and the node does not: its context, its messages and when it last changed. */
import { createHash } from 'node:crypto'
import { openStore } from 'agent-reach/admin'
import { formatJson, parseJson } from '../json.ts'
import { Turns } from '../common/turns.ts'
import { isTerminal, type Message } from './wire.ts'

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

interface Stored extends Entry {
  /** Its place in its context. */
  firstPlace: string
  /** The digests of the ids of its messages. */
  receipts: string[]
  historyBytes: number
}

type Store = Awaited<ReturnType<typeof openStore>>
type Change = [key: string, value: unknown]

const PAGE = 128
/** A longer history loses its oldest messages. */
const MAX_HISTORY_LENGTH = 64 * 1024

/** Roughly what a task's other records take, and each of its receipts. */
const BYTES = { task: 1024, receipt: 320 }
const LAST_TIME = 10 ** 15 - 1

export const digestOf = (value: unknown) => createHash('sha256').update(formatJson(value, 0)).digest('hex')

const decode = (bytes: Uint8Array): any => parseJson(Buffer.from(bytes).toString())
/** No capability's name holds a space. */
const keyOf = (kind: string, capability: string, name: string) => `${kind} ${capability} ${name}`
const timeOf = (ms: number) => String(LAST_TIME - Math.max(0, ms)).padStart(15, '0')
/** Sorts the latest to change first. */
export const placeOf = ({ updatedAt, id }: Entry) => `${timeOf(updatedAt)}.${id}`
const endedFolder = (capability: string, state: string) => keyOf('ended', capability, `${state} `)
const contextFolder = (capability: string, contextId: string) => keyOf('context', capability, `${digestOf(contextId)} `)
const endedKeys = (entry: Entry | undefined) =>
  entry && isTerminal(entry.state) ? [endedFolder(entry.capability, entry.state) + placeOf(entry)] : []

export class Register {
  bytes = 0
  private readonly store: Store
  private readonly turns = new Turns()
  /** Of the tasks that have ended, by their folder. */
  private readonly counts = new Map<string, number>()

  private constructor(store: Store) {
    this.store = store
  }

  static async open(folder: string): Promise<{ register: Register; unfinished: Entry[] }> {
    const register = new Register(await openStore(folder))
    const unfinished: Entry[] = []
    for await (const [, stored] of register.scan('task ')) {
      register.tally(stored, 1)
      if (!isTerminal(stored.state)) unfinished.push(stored)
    }
    return { register, unfinished }
  }

  entry(capability: string, id: string): Promise<Stored | undefined> {
    return this.get(keyOf('task', capability, id))
  }

  receipt(capability: string, messageId: string): Promise<Receipt | undefined> {
    return this.get(keyOf('message', capability, digestOf(messageId)))
  }

  async history({ capability, id }: Entry): Promise<Message[]> {
    return (await this.get(keyOf('history', capability, id))) ?? []
  }

  async *entries(): AsyncGenerator<Entry> {
    for await (const [, entry] of this.scan('task ')) yield entry
  }

  /** A context's tasks, the latest first. */
  async *idsIn(capability: string, contextId: string): AsyncGenerator<string> {
    for await (const [, id] of this.scan(contextFolder(capability, contextId))) yield id
  }

  /** The places of the tasks that ended in a state, in order. */
  async *endedAs(capability: string, state: string, bounds: { after: string; since: number | undefined }) {
    const before = `${timeOf(bounds.since ?? 0)}~`
    for await (const [place] of this.scan(endedFolder(capability, state), bounds.after, before)) yield place
  }

  countOf(capability: string, endedState: string): number {
    return this.counts.get(endedFolder(capability, endedState)) ?? 0
  }

  /** Resolves once it is synced. */
  noteMessage(entry: Entry, messageId: string, receipt: Receipt, history: Message[]): Promise<void> {
    const { capability, contextId, id } = entry
    let room = MAX_HISTORY_LENGTH
    const kept = history.slice(history.findLastIndex((message) => (room -= formatJson(message, 0).length) < 0) + 1)
    const historyBytes = Buffer.byteLength(formatJson(kept, 0))
    const digest = digestOf(messageId)
    return this.turns.run(id, async () => {
      const earlier = receipt.question === undefined ? undefined : await this.entry(capability, id)
      const base = earlier ?? { ...entry, firstPlace: placeOf(entry), receipts: [] }
      const changes: Change[] = [
        [keyOf('message', capability, digest), receipt],
        [keyOf('history', capability, id), kept],
        [contextFolder(capability, contextId) + base.firstPlace, id]
      ]
      await this.replace(entry, earlier, { ...base, receipts: [...base.receipts, digest], historyBytes }, changes, true)
    })
  }

  /** Not synced, since the node has the state too. */
  update(entry: Entry): Promise<void> {
    return this.turns.run(entry.id, async () => {
      const earlier = await this.entry(entry.capability, entry.id)
      if (earlier) await this.replace(entry, earlier, { ...earlier, state: entry.state, updatedAt: entry.updatedAt })
    })
  }

  remove(entry: Entry): Promise<void> {
    const { capability, contextId, id } = entry
    return this.turns.run(id, async () => {
      const earlier = await this.entry(capability, id)
      if (!earlier) return
      const keys = [
        keyOf('history', capability, id),
        contextFolder(capability, contextId) + earlier.firstPlace,
        ...earlier.receipts.map((digest) => keyOf('message', capability, digest))
      ]
      await this.replace(
        entry,
        earlier,
        undefined,
        keys.map((key) => [key, undefined])
      )
    })
  }

  close(): Promise<void> {
    return this.store.close()
  }

  private async replace({ capability, id }: Entry, earlier?: Stored, next?: Stored, also: Change[] = [], sync = false) {
    const changes: Change[] = [
      ...endedKeys(earlier).map((key): Change => [key, undefined]),
      ...endedKeys(next).map((key): Change => [key, 0]),
      [keyOf('task', capability, id), next],
      ...also
    ]
    const encode = (value: unknown) => (value === undefined ? undefined : Buffer.from(formatJson(value, 0)))
    await this.store.write(
      changes.map(([key, value]) => [key, encode(value)]),
      { sync }
    )
    if (earlier) this.tally(earlier, -1)
    if (next) this.tally(next, 1)
  }

  private tally({ capability, contextId, state, receipts, historyBytes }: Stored, sign: number): void {
    this.bytes += sign * (BYTES.task + contextId.length + BYTES.receipt * receipts.length + historyBytes)
    if (!isTerminal(state)) return
    const count = this.countOf(capability, state) + sign
    if (count > 0) this.counts.set(endedFolder(capability, state), count)
    else this.counts.delete(endedFolder(capability, state))
  }

  private async *scan(folder: string, after = '', before = '\u{10ffff}'): AsyncGenerator<[name: string, value: any]> {
    const bounds = { from: `${folder}${after}\0`, before: folder + before, limit: PAGE }
    for (let isMore = true; isMore;) {
      const page = await this.store.range(bounds)
      for (const [key, bytes] of page) yield [key.slice(folder.length), decode(bytes)]
      isMore = page.length === PAGE
      bounds.from = `${page.at(-1)?.[0]}\0`
    }
  }

  private async get(key: string): Promise<any> {
    const bytes = await this.store.get(key)
    return bytes && decode(bytes)
  }
}
