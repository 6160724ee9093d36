/** The agent in the demo's own process: it serves the passages, hands out the work, and kills an analyst midway. */
import type { ReachNode } from 'agent-reach'
import type { Document } from './corpus.ts'
import type { Analysis, FileReport, PassageRef } from './roles.ts'
import { splitIntoPassages } from './text.ts'

export interface Passage extends PassageRef {
  text: string
}

export interface Casualty {
  analyst: string
  /** The passage that it was working on. */
  held: PassageRef
  /** How many passages were done by then. */
  done: number
}

export interface Run {
  analyses: Analysis[]
  report: FileReport[]
  casualty?: Casualty
}

/** As many as the analysts take at once. */
const CALLS_IN_FLIGHT = 6
const TIMEOUT_MS = 30_000

export function passagesOf(documents: Document[]): Passage[] {
  return documents
    .flatMap(({ name, text }) => splitIntoPassages(text).map((passage) => ({ file: name, text: passage })))
    .map((passage, at) => ({ ...passage, number: at + 1 }))
}

export class Editor {
  private readonly node: ReachNode
  private readonly passages: Passage[]
  private readonly analyses: Analysis[] = []
  private casualty: Casualty | undefined

  constructor(node: ReachNode, passages: Passage[], kill: (casualty: Casualty) => Promise<void>) {
    this.node = node
    this.passages = passages
    const options = { description: 'Gives the text of a passage', idempotent: true }
    node.provide('passage.read', options, async (held: PassageRef, ctx) => {
      // An analyst that waits for this answer is certainly in the middle of a job.
      if (this.isTimeToKill(ctx.caller.agent, held)) {
        this.casualty = { analyst: ctx.caller.agent, held, done: this.analyses.length }
        await kill(this.casualty)
      }
      return passages[held.number - 1]?.text
    })
  }

  /** Has no retry logic of its own: the network moves the dead analyst's work. */
  async run(signal: AbortSignal): Promise<Run> {
    const options = { signal, timeoutMs: TIMEOUT_MS, waitForProvider: true }
    const waiting = this.passages.values()
    const handOut = async () => {
      for (const { file, number } of waiting) {
        this.analyses.push(await this.node.call<Analysis>('passage.analyse', { file, number }, options))
      }
    }
    await Promise.all(Array.from({ length: CALLS_IN_FLIGHT }, handOut))
    const analyses = this.analyses.toSorted((a, b) => a.number - b.number)
    const report = await this.node.call<FileReport[]>('report.build', analyses, options)
    return { analyses, report, casualty: this.casualty }
  }

  /** Once, past the middle. An analyst with some work to its name is preferred, as long as there is a choice. */
  private isTimeToKill(name: string, { number }: PassageRef): boolean {
    if (this.casualty || number < this.passages.length / 2) return false
    return number === this.passages.length || this.analyses.some(({ analyst }) => analyst === name)
  }
}
