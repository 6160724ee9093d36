import { mkdir, realpath } from 'node:fs/promises'
import { join } from 'node:path'
import { ClassicLevel } from 'classic-level'
import { libraryError, messageOf, ReachError } from '../protocol/errors.ts'
import type { Change, Store } from '../protocol/ports.ts'
import { findDamagedTable, inspect } from './inspection.ts'
import { checkRoomToOpen } from './room.ts'
import { BatchLogFile } from './batch-log.ts'
import { withBatching } from './batching-store.ts'
import { aloneInThisProcess, isOpenInThisProcess } from './own-lock.ts'

type Level = ClassicLevel<string, Uint8Array>

interface Reading {
  keys: string[]
  values: Promise<Array<Uint8Array | undefined>>
}

const ENCODINGS = { keyEncoding: 'utf8', valueEncoding: 'buffer' }
/** Not UTF-8, so no key of ours. */
const UNUSED_KEY = Buffer.of(0xff)

/**
 * LevelDB maps each open table into memory. 64 of 1 MiB are the least that it allows, and a block is seldom read twice.
 * Each of Node's four threads comes to hold two write buffers' worth of freed memory, but a smaller one means more
 * compaction.
 */
const LITTLE_MEMORY = {
  maxOpenFiles: 74,
  maxFileSize: 1024 * 1024,
  cacheSize: 1024 * 1024,
  writeBufferSize: 3 * 1024 * 1024
}

const RECOVER_EVERY_MS = 1000

/** Makes the folder if need be. A locked or damaged one is refused, with its data left as it was. */
export async function openLevelStore(folder: string): Promise<Store> {
  try {
    await mkdir(folder, { recursive: true, mode: 0o700 })
    const path = await realpath(folder)
    const level = await aloneInThisProcess(path, async () => {
      if (isOpenInThisProcess(path)) throw locked(folder, 'another node in this process')
      return openIfSound(folder, path)
    })
    const store = new LevelStore(level, folder)
    return await withBatching(store, new BatchLogFile(join(path, 'BATCHES'))).catch(async (error: unknown) => {
      await store.close()
      throw error instanceof ReachError
        ? error
        : damaged(folder, `its latest changes cannot be read (${messageOf(error)})`, error)
    })
  } catch (error) {
    throw explain(folder, error)
  }
}

async function openIfSound(folder: string, path: string): Promise<Level> {
  // Files that another process is writing can look damaged, and it may let go of them just before the lock is tried.
  for (let looks = 1; ; looks++) {
    const { isNew, damage: inLogs } = await inspect(path)
    if (isNew) return openLevel(path, { createIfMissing: true })
    await throwIfLocked(path)
    // A table that has gone since it was listed was merged away by a process that has just opened the folder.
    const damage = inLogs ?? (await findDamagedTable(path).catch((error: unknown) => messageOf(error)))
    if (damage === undefined) return openLevel(path, { createIfMissing: false })
    if (looks === 2) throw damaged(folder, damage)
  }
}

async function openLevel(path: string, options: { createIfMissing: boolean; errorIfExists?: boolean }): Promise<Level> {
  const level: Level = new ClassicLevel(path, { ...ENCODINGS, ...LITTLE_MEMORY, ...options })
  await level.open()
  return level
}

/** No folder satisfies both options, so LevelDB takes the lock and then gives up, before it reads any data. */
async function throwIfLocked(path: string): Promise<void> {
  await openLevel(path, { createIfMissing: false, errorIfExists: true }).catch((error: unknown) => {
    if (rootOf(error).code === 'LEVEL_LOCKED') throw error
  })
}

class LevelStore implements Store {
  private readonly level: Level
  private readonly folder: string
  /** A failed write can leave half a record in the log, and on reopening LevelDB would drop what followed it. */
  private failure: { error: ReachError; keys: string[]; retryAt: number } | undefined
  private recovering: Promise<void> | undefined
  /** Closing would cut these short. */
  private readonly reads = new Set<Promise<unknown>>()
  private reading: Reading | undefined
  private closing: Promise<void> | undefined

  constructor(level: Level, folder: string) {
    this.level = level
    this.folder = folder
  }

  get(key: string): Promise<Uint8Array | undefined> {
    if (this.recovering) return this.recovering.then(() => this.get(key))
    const { keys, values } = (this.reading ??= this.readSoon())
    const at = keys.push(key) - 1
    return values.then((found) => found[at])
  }

  async write(changes: readonly Change[], { sync }: { sync: boolean }): Promise<void> {
    if (this.failure && !this.closing && performance.now() >= this.failure.retryAt) {
      await (this.recovering ??= this.recover(this.failure).finally(() => (this.recovering = undefined)))
    }
    if (this.failure) throw this.failure.error
    try {
      // An empty batch never reaches LevelDB, so it would sync nothing.
      if (changes.length === 0) await this.level.del(UNUSED_KEY, { keyEncoding: 'buffer', sync })
      else await this.writeBatch(changes, sync)
    } catch (error) {
      const keys = changes.map(([key]) => key)
      this.failure ??= { error: explain(this.folder, error), keys, retryAt: performance.now() + RECOVER_EVERY_MS }
      throw this.failure.error
    }
  }

  async range(bounds: Parameters<Store['range']>[0]): Promise<Array<[string, Uint8Array]>> {
    while (this.recovering) await this.recovering
    const read = async () => this.level.iterator({ gte: bounds.from, lt: bounds.before, limit: bounds.limit }).all()
    return this.track(read())
  }

  close(): Promise<void> {
    const close = () => this.level.close().catch(this.fail)
    return (this.closing ??= (this.recovering ?? this.reading?.values)?.then(close, close) ?? close())
  }

  /** The reads of one turn share a trip to another thread, which costs more than a read does. */
  private readSoon(): Reading {
    const keys: string[] = []
    const read = async () => {
      await new Promise((resolve) => process.nextTick(resolve))
      this.reading = undefined
      return this.level.getMany(keys)
    }
    return { keys, values: this.track(read()) }
  }

  private track<T>(read: Promise<T>): Promise<T> {
    const explained = read.catch(this.fail)
    this.reads.add(explained)
    return explained.finally(() => this.reads.delete(explained))
  }

  /** Reopening starts a new log. The old one may hold the failed write whole, so that is undone before anyone reads. */
  private async recover(failure: NonNullable<LevelStore['failure']>): Promise<void> {
    const { level } = this
    let undo: Change[]
    try {
      await checkRoomToOpen(level.location)
      undo = (await level.getMany(failure.keys)).map((value, at) => [failure.keys[at]!, value])
    } catch {
      failure.retryAt = performance.now() + RECOVER_EVERY_MS
      return
    }
    try {
      await Promise.allSettled(this.reads)
      await aloneInThisProcess(level.location, async () => {
        await level.close()
        const { damage } = await inspect(level.location)
        if (damage !== undefined) throw damaged(this.folder, damage)
        await level.open({ createIfMissing: false })
      })
      await this.writeBatch(undo, true)
      this.failure = undefined
    } catch (error) {
      // With the lock let go, another node may change the folder, so there is no second try.
      const message = `${explain(this.folder, error).message} This node must be started again.`
      this.failure = { error: libraryError('STORE_FAILED', message, { cause: error }), keys: [], retryAt: Infinity }
      await level.close().catch(() => {})
    }
  }

  /** A chained batch is a little faster, but its copy of the data lingers until a full garbage collection. */
  private writeBatch(changes: readonly Change[], sync: boolean): Promise<void> {
    // Each operation is merged into a copy of the options, which is five times faster if that adds no field.
    const options = { type: 'put', key: '', value: undefined, ...ENCODINGS, sync }
    const operations = changes.map(([key, value]) =>
      value === undefined ? { type: 'del' as const, key } : { type: 'put' as const, key, value }
    )
    return this.level.batch(operations, options)
  }

  private readonly fail = (error: unknown): never => {
    throw explain(this.folder, error)
  }
}

/** A failure to open wraps the real one. */
function rootOf(error: unknown): NodeJS.ErrnoException {
  return ((error as Error).cause ?? error) as NodeJS.ErrnoException
}

function explain(folder: string, error: unknown): ReachError {
  if (error instanceof ReachError) return error
  const cause = rootOf(error)
  if (cause.code === 'LEVEL_LOCKED') return locked(folder, 'another process', cause)
  if (cause.code === 'LEVEL_CORRUPTION') return damaged(folder, messageOf(cause), cause)
  const advice = 'Check that it is a folder which this user may write, on a disk with room.'
  return libraryError('STORE_FAILED', `Cannot use the data folder ${folder}: ${messageOf(cause)}. ${advice}`, { cause })
}

function locked(folder: string, holder: string, cause?: unknown): ReachError {
  const advice = 'Stop that node, or give this one a `dir` of its own.'
  return libraryError('STORE_LOCKED', `The data folder ${folder} is in use by ${holder}. ${advice}`, { cause })
}

function damaged(folder: string, fault: string, cause?: unknown): ReachError {
  const advice = 'Restore it from a backup, or move it aside to start with a new identity and no stored results.'
  const message = `The data folder ${folder} is damaged: ${fault}. Its data has been left as it was. ${advice}`
  return libraryError('STORE_DAMAGED', message, { cause })
}
