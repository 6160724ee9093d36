/** Finds the text files that the demo works on, within bounds that keep it short. */
import { opendir, readFile, stat } from 'node:fs/promises'
import { join, relative } from 'node:path'
import { PACKAGE_FOLDER } from '../common/package.ts'
import { asText } from '../common/read-text.ts'
import { messageOf, UsageError } from '../failure.ts'

export interface Document {
  name: string
  text: string
}

export interface Corpus {
  label: string
  documents: Document[]
  /** How many entries were left out, by reason. */
  skipped: Map<string, number>
  /** The bound at which the search stopped, if it met one. */
  stoppedAt?: string
}

const MAX_ENTRIES = 5000
const MAX_FILES = 200
const MAX_KIB = 512
const NOT_TEXT = 'not UTF-8 text'

class CorpusBuilder {
  readonly corpus: Corpus
  private readonly root: string
  private entriesSeen = 0
  private bytesLeft = MAX_KIB * 1024

  constructor(root: string, label: string) {
    this.root = root
    this.corpus = { label, documents: [], skipped: new Map() }
  }

  /** Breadth first, so that one deep tree cannot use up the bounds. Links are not followed. */
  async addTree(top: string): Promise<void> {
    const folders = [top]
    for (const folder of folders) {
      for (const entry of await this.entriesOf(folder)) {
        const path = join(folder, entry.name)
        if (entry.name.startsWith('.') || entry.name === 'node_modules') continue
        if (entry.isDirectory()) folders.push(path)
        else if (!entry.isFile()) this.skip('not a regular file')
        else if (this.corpus.documents.length < MAX_FILES) await this.addFile(path)
        else this.corpus.stoppedAt = `${MAX_FILES} files`
      }
      if (this.corpus.stoppedAt) return
    }
  }

  async addFile(path: string): Promise<void> {
    try {
      const { size } = await stat(path)
      if (size > this.bytesLeft) return this.skip(`past the bound of ${MAX_KIB} KiB in all`)
      const text = asText(await readFile(path))
      if (text.includes('\0')) return this.skip(NOT_TEXT)
      if (text.trim() === '') return this.skip('empty')
      this.bytesLeft -= size
      this.corpus.documents.push({ name: relative(this.root, path), text })
    } catch (error) {
      this.skip(error instanceof TypeError ? NOT_TEXT : 'unreadable')
    }
  }

  private async entriesOf(folder: string) {
    const entries = []
    try {
      for await (const entry of await opendir(folder)) {
        if (++this.entriesSeen > MAX_ENTRIES) {
          this.corpus.stoppedAt = `${MAX_ENTRIES} folder entries`
          break
        }
        entries.push(entry)
      }
    } catch {
      this.skip('unreadable')
    }
    return entries.toSorted((a, b) => (a.name < b.name ? -1 : 1))
  }

  private skip(reason: string): void {
    this.corpus.skipped.set(reason, (this.corpus.skipped.get(reason) ?? 0) + 1)
  }
}

/** For example, `Left out: 2 empty, 1 unreadable.` */
export function describeOmissions({ skipped, stoppedAt }: Corpus): string[] {
  const counts = Array.from(skipped, ([reason, count]) => `${count} ${reason}`)
  return [
    ...(counts.length > 0 ? [`Left out: ${counts.join(', ')}.`] : []),
    ...(stoppedAt ? [`The search stopped at its bound of ${stoppedAt}.`] : [])
  ]
}

async function readFolder(folder: string): Promise<Corpus> {
  try {
    await (await opendir(folder)).close()
  } catch (cause) {
    const advice = 'Give a folder with text files, or none to use the docs.'
    throw new UsageError(`Cannot open the folder "${folder}": ${messageOf(cause)}. ${advice}`, { cause })
  }
  const builder = new CorpusBuilder(folder, `"${folder}"`)
  await builder.addTree(folder)
  return builder.corpus
}

async function readOwnDocs(): Promise<Corpus> {
  const builder = new CorpusBuilder(PACKAGE_FOLDER, "Agent-Reach's own docs")
  await builder.addFile(join(PACKAGE_FOLDER, 'README.md'))
  await builder.addTree(join(PACKAGE_FOLDER, 'docs'))
  return builder.corpus
}

export async function readCorpus(folder: string | undefined): Promise<Corpus> {
  const corpus = await (folder === undefined ? readOwnDocs() : readFolder(folder))
  if (corpus.documents.length > 0) return corpus
  const fault = `There is no text to work on in ${corpus.label}.`
  throw new UsageError([fault, ...describeOmissions(corpus), 'Give a folder with text files.'].join(' '))
}
