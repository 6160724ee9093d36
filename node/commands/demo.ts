import type { CapabilityInfo, ReachNode } from 'agent-reach'
import { setTimeout as delay } from 'node:timers/promises'
import { readCorpus, type Corpus } from '../demo/corpus.ts'
import { Crew } from '../demo/crew.ts'
import { Editor, passagesOf, type Run } from '../demo/editor.ts'
import * as story from '../demo/story.ts'
import { findFaults } from '../demo/verify.ts'
import { ExitCode } from '../failure.ts'
import { join } from '../cli/join.ts'
import { jsonLines } from '../json.ts'
import { stopSignal } from '../cli/signals.ts'
import { note, print } from '../terminal.ts'

const ANALYSTS = ['analyst-1', 'analyst-2', 'analyst-3']
const AGENTS = ['editor', ...ANALYSTS, 'reporter']
const MEETING_MS = 20_000
const LOOK_AGAIN_MS = 20

async function meetEveryone(node: ReachNode, signal: AbortSignal): Promise<CapabilityInfo[]> {
  const deadline = performance.now() + MEETING_MS
  for (;;) {
    const capabilities = await node.find()
    const met = capabilities.flatMap(({ providers }) => providers.map(({ agent }) => agent))
    const missing = AGENTS.filter((agent) => !met.includes(agent))
    if (missing.length === 0) return capabilities
    if (performance.now() > deadline) throw new Error(`The editor could not find ${missing.join(' or ')}.`)
    await delay(LOOK_AGAIN_MS, undefined, { signal })
  }
}

async function perform(
  corpus: Corpus,
  crew: Crew,
  node: ReachNode,
  signal: AbortSignal,
  tell: typeof print
): Promise<Run> {
  const passages = passagesOf(corpus.documents)
  const editor = new Editor(node, passages, (casualty) => {
    tell(story.killing(casualty))
    return crew.kill(casualty.analyst)
  })
  tell(story.meeting(await meetEveryone(node, signal), (agent) => crew.pidOf(agent) ?? process.pid))
  tell(story.handingOut(passages.length))
  const run = await editor.run(signal)
  tell([...story.takeover(run), ...story.whoDidWhat(ANALYSTS, run), ...story.findings(run)])
  const faults = findFaults(corpus.documents, run)
  if (faults.length > 0) throw new Error(`The check failed: ${faults.join('; ')}.`)
  tell(story.verdict(run))
  return run
}

export async function demo(
  folder: string | undefined,
  { dashboard, json }: { dashboard?: true; json?: true }
): Promise<void> {
  const tell: typeof print = json ? () => {} : print
  const corpus = await readCorpus(folder)
  // They would take the demo's agents into the user's real team.
  delete process.env.REACH_INVITE
  delete process.env.REACH_INVITE_FILE
  const signal = stopSignal()
  const crew = new Crew()
  signal.addEventListener('abort', () => void crew.killAll())
  tell(story.opening(corpus))

  const started = Promise.all([
    ...ANALYSTS.map((name) => crew.start('analyst', name)),
    crew.start('reporter', 'reporter')
  ])
  const joined = join({}, { name: 'editor', home: crew.home })
  try {
    const [node] = await Promise.all([joined, started])
    const run = await perform(corpus, crew, node, signal, tell)
    const { analyses, casualty, report } = run
    if (dashboard) await (await import('../demo/encore.ts')).encore(crew, node, run, signal, json === true)
    else if (json) print(jsonLines({ passages: analyses.length, killed: casualty?.analyst, report }))
  } catch (error) {
    if (!signal.aborted) throw error
    note('The demo was interrupted.')
    process.exitCode = ExitCode.interrupted
  } finally {
    await crew.killAll()
    await (await joined).close({ graceMs: 0 })
  }
}
