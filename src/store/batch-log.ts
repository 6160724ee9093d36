/**
 * A file of recent batches, written over again on each lap. Syncing bytes that replace others is about twice as quick
 * as syncing a file that has grown, which is what LevelDB's own log always is.
 */
import { constants, fdatasync, writeSync } from 'node:fs'
import { open, readFile, rm, type FileHandle } from 'node:fs/promises'
import { promisify } from 'node:util'
import { crc32 } from 'node:zlib'
import { syncName } from './sync-name.ts'

/** Each entry begins a page, so that a torn write cannot harm the entry before it. */
const PAGE_BYTES = 4096
export const LAP_BYTES = 8
/** A checksum of the rest (4 bytes), the lap's name, the payload's length (4), and how much of the lap was synced (4). */
const [LAP_AT, LENGTH_AT, SYNCED_AT, HEADER_BYTES] = [4, 12, 16, 20]

const sync = promisify(fdatasync)
const inPages = (bytes: number) => Math.ceil(bytes / PAGE_BYTES) * PAGE_BYTES

export interface BatchLog {
  /** How much of the file this lap has taken. */
  readonly bytes: number
  /** The payloads of that lap, up to the first that a crash cut short. Throws if one that was synced is lost. */
  read(lap: Buffer): Promise<Buffer[]>
  /** Makes sure that the file exists, and will after a power cut. */
  create(): Promise<void>
  /** `lap` is random, so that no payload left from an earlier lap can pass for an entry. */
  begin(lap: Buffer): void
  /** After a failure, nothing more may be added to this lap. */
  append(payload: Buffer, options: { sync: boolean }): Promise<void>
  close(options: { remove: boolean }): Promise<void>
}

export class BatchLogFile implements BatchLog {
  bytes = 0
  private readonly path: string
  private file: FileHandle | undefined
  private lap: Buffer = Buffer.alloc(LAP_BYTES)
  private syncedBytes = 0
  private scratch = Buffer.alloc(0)

  constructor(path: string) {
    this.path = path
  }

  async read(lap: Buffer): Promise<Buffer[]> {
    const bytes = await readFile(this.path)
    const payloads: Buffer[] = []
    let end = 0
    for (let entry = entryAt(bytes, end, lap); entry; entry = entryAt(bytes, end, lap)) {
      payloads.push(entry.subarray(HEADER_BYTES))
      end += inPages(entry.length)
    }
    for (let later = end + PAGE_BYTES; later < bytes.length; later += PAGE_BYTES) {
      if ((entryAt(bytes, later, lap)?.readUInt32LE(SYNCED_AT) ?? 0) > end)
        throw new Error(`${this.path} is corrupt at byte ${end}`)
    }
    return payloads
  }

  async create(): Promise<void> {
    if (this.file) return
    const file = await open(this.path, constants.O_RDWR | constants.O_CREAT, 0o600)
    try {
      await syncName(this.path)
      this.file = file
    } catch (error) {
      await file.close()
      throw error
    }
  }

  begin(lap: Buffer): void {
    this.lap = lap
    this.bytes = this.syncedBytes = 0
  }

  async append(payload: Buffer, options: { sync: boolean }): Promise<void> {
    const { fd } = this.file!
    const length = HEADER_BYTES + payload.length
    const size = inPages(length)
    if (this.scratch.length < size) this.scratch = Buffer.alloc(2 * size)
    const entry = this.scratch
    this.lap.copy(entry, LAP_AT)
    entry.writeUInt32LE(payload.length, LENGTH_AT)
    entry.writeUInt32LE(this.syncedBytes, SYNCED_AT)
    payload.copy(entry, HEADER_BYTES)
    entry.writeUInt32LE(crc32(entry.subarray(LAP_AT, length)))
    // Whole pages are only copied to memory, which takes less time than handing them to another thread would.
    if (writeSync(fd, entry, 0, size, this.bytes) < size) throw new Error('the disk took only part of a write')
    this.bytes += size
    if (!options.sync) return
    await sync(fd)
    this.syncedBytes = this.bytes
  }

  async close({ remove }: { remove: boolean }): Promise<void> {
    await this.file?.close()
    if (remove) await rm(this.path, { force: true })
  }
}

function entryAt(bytes: Buffer, start: number, lap: Buffer): Buffer | undefined {
  if (start + HEADER_BYTES > bytes.length || !lap.equals(bytes.subarray(start + LAP_AT, start + LENGTH_AT)))
    return undefined
  const entry = bytes.subarray(start, start + HEADER_BYTES + bytes.readUInt32LE(start + LENGTH_AT))
  return crc32(entry.subarray(LAP_AT)) === entry.readUInt32LE(0) ? entry : undefined
}
