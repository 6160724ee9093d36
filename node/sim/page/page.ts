/** A report as one page, with no script and nothing to fetch. */
import { count, percent } from '../../common/words.ts'
import { duration } from '../format.ts'
import { measure } from '../measures.ts'
import { describeMistake } from '../mistakes.ts'
import { describeSetting, expectationFindings, headlineOf, promiseFindings } from '../report.ts'
import type { Finding, Report } from '../report.ts'
import { describeCalls, describeViews, type Step } from '../timeline.ts'
import { chartsOf } from './charts.ts'
import { html, type Content, type Markup } from './html.ts'
import { STYLE } from './style.ts'

const MARKS = { ok: '✓', FAILED: '✗', unused: '–' }

function totalsOf({ history, durationMs }: Report): Content {
  const { calls, ok, failed, latencyMs } = measure(history, [0], durationMs)[0]!
  if (!latencyMs) return false
  const totals = [
    ['Calls', count(calls)],
    ['Succeeded', percent(ok / (ok + failed))],
    ['Failed', count(failed)],
    ['Median', duration(latencyMs.median)],
    ['Slowest', duration(latencyMs.slowest)]
  ]
  return html`<dl>
    ${totals.map(
      ([name, value]) =>
        html`<div>
          <dt>${name}</dt>
          <dd>${value}</dd>
        </div>`
    )}
  </dl>`
}

function findingsOf(title: string, findings: Finding[], whenEmpty: string): Markup {
  const items = findings.map(
    ({ mark, claim, detail, cases }) =>
      html`<li class="${mark.toLowerCase()}">
        <span class="mark" role="img" aria-label="${mark}">${MARKS[mark]}</span>
        <div>
          ${claim}
          <span class="muted">${detail && `(${detail})`}</span>${cases.map((text) => html`<p class="case">${text}</p>`)}
        </div>
      </li>`
  )
  const body =
    items.length > 0
      ? html`<ul>
          ${items}
        </ul>`
      : html`<p class="muted">${whenEmpty}</p>`
  return html`<section>
    <h2>${title}</h2>
    ${body}
  </section>`
}

function rowOf(step: Step, index: number): Markup {
  return html`<li id="step-${index + 1}">
    <span class="badge">${index + 1}</span>
    <span class="muted time">${duration(step.from)}</span>
    <div>
      ${step.notes.map((note) => html`<p>${note}</p>`)}
      ${step.events.map((event) => html`<p><code>${event}</code></p>`)}
    </div>
    <div class="followed">
      <p class="${step.failed > 0 ? 'failures' : ''}">${describeCalls(step)}</p>
      <p class="muted">${describeViews(step)}</p>
    </div>
  </li>`
}

export function pageOf(report: Report): string {
  const { scenario, description, error, timeline, history } = report
  const { word, reason } = headlineOf(report)
  const faultKeys = html`<span class="keys">
    <span class="key fault">fault</span><span class="key mending">mending</span><span class="key cut">network cut</span>
  </span>`
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <meta
          http-equiv="Content-Security-Policy"
          content="default-src 'none'; style-src 'unsafe-inline'; img-src data:"
        />
        <link rel="icon" href="data:," />
        <title>${scenario}: ${word}</title>
        ${STYLE}
      </head>
      <body>
        <header>
          <p class="muted">Agent-Reach scenario · ${describeSetting(report)}</p>
          <h1>${scenario}</h1>
          <p class="description">${description}</p>
          <div class="verdict ${word.toLowerCase()}">
            <p><strong>${word}.</strong> ${reason}</p>
            ${error && html`<p><code>${describeMistake(error)}</code></p>`}
          </div>
          ${totalsOf(report)}
        </header>
        <main>
          <div class="findings">
            ${findingsOf('Expectations', expectationFindings(report), 'The scenario stated none.')}
            ${findingsOf('Promises', promiseFindings(report), 'They were not checked.')}
          </div>
          <section>
            <div class="heading">
              <h2>Over time</h2>
              ${history.faults.length > 0 && faultKeys}
            </div>
            ${chartsOf(report)}
          </section>
          <section>
            <h2>Timeline</h2>
            ${
              timeline.length > 0
                ? html`<ol>
                    ${timeline.map(rowOf)}
                  </ol>`
                : html`<p class="muted">Nothing happened.</p>`
            }
          </section>
        </main>
      </body>
    </html>`.source
}
