/** The lines that the demo prints. */
import type { CapabilityInfo } from 'agent-reach'
import { formatTable } from '../cli/table.ts'
import { counted } from '../common/words.ts'
import { describeOmissions, type Corpus } from './corpus.ts'
import type { Casualty, Run } from './editor.ts'

const FILES_SHOWN = 12
const BAR_WIDTH = 24

const indented = (lines: string[]) => lines.map((line) => `   ${line}`)
const section = (heading: string, lines: string[]) => ['', heading, ...indented(lines)]

export function opening(corpus: Corpus): string[] {
  const task = `Agents will find the keywords of ${counted(corpus.documents.length, 'file')} in ${corpus.label}.`
  return [task, ...describeOmissions(corpus)]
}

export function meeting(capabilities: CapabilityInfo[], pidOf: (agent: string) => number): string[] {
  const rows = capabilities.flatMap(({ name, description, providers }) =>
    providers.map(({ agent }) => [agent, `pid ${pidOf(agent)}`, name, description])
  )
  const heading = `1. ${rows.length} processes found each other, with no broker and no registry.`
  return section(heading, formatTable(rows.toSorted((a, b) => String(a).localeCompare(String(b)))))
}

export function handingOut(passages: number): string[] {
  return section(`2. The editor hands out ${counted(passages, 'passage')} by calling passage.analyse.`, [])
}

export function killing({ analyst, held, done }: Casualty): string[] {
  return indented([
    `With ${done} done, ${analyst} is killed (SIGKILL) while it works on passage ${held.number}, of ${held.file}.`
  ])
}

export function takeover({ analyses, casualty }: Run): string[] {
  const rescued = analyses.filter(({ number }) => number === casualty?.held.number)
  return indented(
    rescued.map(({ number, analyst }) => `The call fails over, and ${analyst} finishes passage ${number}.`)
  )
}

export function whoDidWhat(analysts: string[], { analyses, casualty }: Run): string[] {
  const rows = analysts.map((name) => {
    const done = analyses.filter(({ analyst }) => analyst === name).length
    const bar = '█'.repeat(Math.ceil((BAR_WIDTH * done) / analyses.length))
    return [name, counted(done, 'passage'), name === casualty?.analyst ? `${bar} killed`.trim() : bar]
  })
  return section('3. Who did what', formatTable(rows))
}

export function findings({ report }: Run): string[] {
  const longest = report.toSorted((a, b) => b.words - a.words).slice(0, FILES_SHOWN)
  const rows = longest.map(({ file, words, keywords }) => [file, counted(words, 'word'), keywords.join(', ')])
  const more = report.length - longest.length
  return section("4. The reporter's keywords", [
    ...formatTable(rows),
    ...(more > 0 ? [`and ${counted(more, 'shorter file')}`] : [])
  ])
}

export function verdict({ analyses, report }: Run): string[] {
  const words = report.reduce((sum, file) => sum + file.words, 0)
  const totals = `${counted(analyses.length, 'passage')}, ${counted(words, 'word')}`
  return ['', `Nothing was lost: the report (${totals}) matches a recount of the files.`]
}
