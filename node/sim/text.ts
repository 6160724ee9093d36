/** A report for the terminal. */
import { duration } from './format.ts'
import { describeSetting, expectationFindings, headlineOf, promiseFindings } from './report.ts'
import type { Finding, Report } from './report.ts'
import { describeCalls, describeViews, type Step } from './timeline.ts'

const MARGIN = 9

const row = (label: string, text: string) => `${label.padStart(MARGIN)}  ${text}`

const section = (title: string, lines: string[]) => (lines.length > 0 ? ['', title, ...lines] : [])

function stepLines(step: Step): string[] {
  const followed = [describeCalls(step), describeViews(step)].flatMap((text) => (text ? `  > ${text}` : []))
  const lines = [...step.notes, ...step.events.map((event) => `* ${event}`), ...followed]
  return lines.map((line, index) => row(index === 0 ? duration(step.from) : '', line))
}

function findingLines({ mark, claim, detail, cases }: Finding): string[] {
  return [row(mark, detail ? `${claim} (${detail})` : claim), ...cases.map((text) => row('', `  ${text}`))]
}

export function reportLines(report: Report): string[] {
  const { word, reason } = headlineOf(report)
  return [
    `${report.scenario}: ${describeSetting(report)}`,
    ...(report.description ? [report.description] : []),
    ...section('Timeline', report.timeline.flatMap(stepLines)),
    ...section('Expectations', expectationFindings(report).flatMap(findingLines)),
    ...section('Promises', promiseFindings(report).flatMap(findingLines)),
    '',
    `${word.toUpperCase()}. ${reason}`
  ]
}
