/** The latest spans of one sort, on disk. They are written in pages, behind the work, and never synced. */
import { z } from 'zod'
import type { Chores } from '../../protocol/chores.ts'
import { packBriefly, unpack } from '../../protocol/codec.ts'
import type { NodeContext } from '../../protocol/context.ts'
import { under } from '../../protocol/journal.ts'
import { limits } from '../../protocol/limits.ts'
import type { Change } from '../../protocol/ports.ts'
import { spanRecordSchema, type SpanRecord } from './records.ts'
import type { Span } from './span.ts'

const WRITE_AFTER_MS = 250
/** A flood is written at no more than this pace. What it pushes off the shelf meanwhile never reaches the disk. */
const MS_PER_SPAN = 4
/** Once it has pushed off nine spans for each that it could write, holding many more than a sample only costs memory. */
const DELUGE = { droppedPerWritten: 9, held: 250 }
const SPANS_PER_PAGE = 100
const pageSchema = z.compile(z.array(spanRecordSchema))

/** Kept packed, since V8 lets garbage grow to four times what the heap holds. */
interface Page {
  key: string
  bytes: Uint8Array
  count: number
  /** The date of its latest step. */
  endedAt: number
  /** Spares a reader that comes often. */
  read?: WeakRef<SpanRecord[]>
}

export interface ShelfHost {
  node: Pick<NodeContext, 'clock' | 'store'>
  chores: Chores
  recordsOf(spans: readonly Span[]): SpanRecord[]
}

export class Shelf {
  /** Changed since they were last written, oldest first. */
  due: Span[] = []
  private readonly host: ShelfHost
  private readonly prefix: string
  private pages: Page[] = []
  private count = 0
  private nextPage = 0
  private loading: Promise<void> | undefined
  private isWriteDue = false
  private restUntil = -Infinity
  private mostDue: number = limits.traces.shelved
  /** Since the last write. */
  private dropped = 0

  constructor(host: ShelfHost, prefix: string) {
    this.host = host
    this.prefix = prefix
  }

  add(span: Span): void {
    if (span.isDue && span.shelf === this) return
    span.shelf = this
    span.isDue = true
    if (this.due.push(span) >= 1.1 * this.mostDue) this.trimDue()
    if (this.isWriteDue) return
    this.isWriteDue = true
    const { chores, node } = this.host
    const restMs = this.restUntil - node.clock.now()
    if (restMs < 0) this.mostDue = limits.traces.shelved
    chores.after(Math.max(WRITE_AFTER_MS, restMs), () => void this.write())
  }

  /** Oldest first, once loaded. A span that changed after it was written appears again. */
  written(): SpanRecord[] {
    const oldest = this.host.node.clock.date() - limits.traces.keptMs
    return this.pages.flatMap((page) => recordsIn(page).filter((record) => endOf(record) > oldest))
  }

  /** Never rejects: a failing disk costs traces their durability, and the work has its own checks. */
  async write(): Promise<void> {
    if (this.due.length === 0) return
    await this.load()
    const { clock, store } = this.host.node
    this.isWriteDue = false
    this.trimDue()
    if (!this.isInDeluge) this.mostDue = limits.traces.shelved
    this.dropped = 0
    const spans = this.due.splice(0).filter((span) => span.shelf === this)
    for (const span of spans) span.isDue = false
    this.restUntil = clock.now() + spans.length * MS_PER_SPAN
    const records = this.host.recordsOf(spans)
    const changes: Change[] = []
    for (let from = 0; from < records.length; from += SPANS_PER_PAGE) {
      const key = this.prefix + String(this.nextPage++).padStart(12, '0')
      const some = records.slice(from, from + SPANS_PER_PAGE)
      // In memory of its own, since a small one would otherwise keep a whole slab of Buffer's pool.
      const page = pageOf(key, new Uint8Array(packBriefly(some)), some)
      this.pages.push(page)
      this.count += page.count
      changes.push([key, page.bytes])
    }
    for (const { key } of this.dropOldest()) changes.push([key, undefined])
    if (changes.length > 0) await store.write(changes, { sync: false }).catch(() => {})
  }

  /** Not at the start, which it would slow for the sake of something that is seldom read. */
  load(): Promise<void> {
    return (this.loading ??= this.host.node.store.range(under(this.prefix)).then(
      (entries) => {
        const pages = entries.map(([key, bytes]) => pageOf(key, bytes, readPage(bytes)))
        this.pages = [...pages, ...this.pages]
        for (const { count } of pages) this.count += count
        this.nextPage = Math.max(this.nextPage, Number(pages.at(-1)?.key.slice(this.prefix.length) ?? -1) + 1)
      },
      () => (this.loading = undefined)
    ))
  }

  private get isInDeluge(): boolean {
    return this.dropped > DELUGE.droppedPerWritten * this.mostDue
  }

  private trimDue(): void {
    if (this.isInDeluge) this.mostDue = DELUGE.held
    const dropped = this.due.splice(0, Math.max(0, this.due.length - this.mostDue))
    this.dropped += dropped.length
    for (const span of dropped) if (span.shelf === this) span.isDue = false
  }

  private dropOldest(): Page[] {
    const oldest = this.host.node.clock.date() - limits.traces.keptMs
    let dropped = 0
    for (const { count, endedAt } of this.pages) {
      const isSurplus = this.count - count >= limits.traces.shelved
      if (!isSurplus && endedAt > oldest) break
      this.count -= count
      dropped++
    }
    return this.pages.splice(0, dropped)
  }
}

const endOf = ({ date, steps }: SpanRecord) => date + (steps.at(-1)?.ms ?? 0)

function pageOf(key: string, bytes: Uint8Array, records: SpanRecord[]): Page {
  return { key, bytes, count: records.length, endedAt: Math.max(...records.map(endOf)) }
}

function recordsIn(page: Page): SpanRecord[] {
  const records = page.read?.deref() ?? readPage(page.bytes)
  page.read = new WeakRef(records)
  return records
}

/** A page that cannot be read counts as empty, and is dropped in its turn. */
function readPage(bytes: Uint8Array): SpanRecord[] {
  try {
    return pageSchema.parse(unpack(bytes))
  } catch {
    return []
  }
}
