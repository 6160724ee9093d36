import type { Document } from './corpus.ts'
import type { Run } from './editor.ts'
import { countWords, splitIntoPassages } from './text.ts'

/** Holds the agents' report against a count made from the files in this process alone. Returns what differs. */
export function findFaults(documents: Document[], { analyses, report, casualty }: Run): string[] {
  const faults: string[] = []
  for (const { name, text } of documents) {
    const words = splitIntoPassages(text).reduce((sum, passage) => sum + countWords(passage).words, 0)
    const reported = report.find(({ file }) => file === name) ?? { words: 0, characters: 0 }
    if (reported.words === words && reported.characters === text.length) continue
    faults.push(
      `${name} has ${words} words in ${text.length} characters, ` +
        `but the report has ${reported.words} in ${reported.characters}`
    )
  }
  const takenOver = analyses.some(
    ({ number, analyst }) => number === casualty?.held.number && analyst !== casualty.analyst
  )
  if (!takenOver) faults.push('no analyst took over the work of a killed one')
  return faults
}
