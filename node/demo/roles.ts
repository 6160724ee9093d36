/** What the demo's agents provide. */
import type { ReachNode } from 'agent-reach'
import { z } from 'zod'
import { countWords, rankKeywords, sumCounts, type WordCount } from './text.ts'

export interface PassageRef {
  file: string
  /** Its place among the passages of all files. */
  number: number
}

export interface Analysis extends PassageRef, WordCount {
  analyst: string
  characters: number
}

export interface FileReport {
  file: string
  characters: number
  words: number
  keywords: string[]
}

const KEYWORDS_PER_FILE = 5

const passageSchema = z.object({ file: z.string(), number: z.int().min(1) })
const noticeSchema = z.object({ file: z.string(), keywords: z.array(z.string()) })

function buildReport(analyses: Analysis[]): FileReport[] {
  const files = [...new Set(analyses.map(({ file }) => file))].map((file) => {
    const parts = analyses.filter((analysis) => analysis.file === file)
    const total = (field: 'characters' | 'words') => parts.reduce((sum, part) => sum + part[field], 0)
    const terms = sumCounts(parts.flatMap((part) => part.terms))
    return { file, characters: total('characters'), words: total('words'), terms }
  })
  const keywords = rankKeywords(
    files.map(({ terms }) => terms),
    KEYWORDS_PER_FILE
  )
  return files.map(({ file, characters, words }, at) => ({ file, characters, words, keywords: keywords[at] ?? [] }))
}

export const roles = {
  analyst(node: ReachNode): void {
    // Being idempotent is what lets a dead analyst's work move to another.
    const options = { description: 'Counts the words and terms of a passage', idempotent: true, concurrency: 2 }
    node.provide('passage.analyse', { ...options, input: passageSchema }, async (passage, ctx): Promise<Analysis> => {
      const text = await ctx.call<string>('passage.read', passage)
      return { ...passage, ...countWords(text), characters: text.length, analyst: node.name }
    })
  },

  reporter(node: ReachNode): void {
    node.provide('report.build', { description: "Ranks each file's keywords", idempotent: true }, buildReport)
  },

  publisher(node: ReachNode): void {
    const options = { description: "Words a notice of a file's keywords, once an operator approves", approval: true }
    node.provide(
      'report.publish',
      { ...options, input: noticeSchema },
      ({ file, keywords }) => `${file}: ${keywords.join(', ')}`
    )
  }
}

export type Role = keyof typeof roles
