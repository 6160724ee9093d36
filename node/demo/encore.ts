/** Keeps the demo's team busy under a dashboard, with something of each kind to look at. */
import { setTimeout as delay } from 'node:timers/promises'
import type { ReachNode } from 'agent-reach'
import { createInvite, OPERATOR_ROLE } from 'agent-reach/admin'
import { announce } from '../dashboard/announce.ts'
import { serveDashboard } from '../dashboard/serve.ts'
import { join } from '../cli/join.ts'
import { print } from '../terminal.ts'
import type { Crew } from './crew.ts'
import type { Run } from './editor.ts'

const CALLS_EVERY_MS = 200
const PUBLISH_EVERY_MS = 45_000
const FIRST_APPROVAL_MS = 20_000
const APPROVAL_MS = 120_000
const KILL_EVERY_MS = 60_000
const DOWN_MS = 15_000

export async function encore(crew: Crew, editor: ReachNode, run: Run, signal: AbortSignal, json: boolean) {
  const { analyses, casualty, report } = run
  const pause = (ms: number) => delay(ms, undefined, { signal })
  // A failure is the dashboard's to show.
  const ignore = () => {}

  async function analyse(): Promise<never> {
    for (let turn = 0; ; await pause(CALLS_EVERY_MS)) {
      const { file, number } = analyses[turn++ % analyses.length]!
      editor.call('passage.analyse', { file, number }, { signal }).catch(ignore)
      if (turn % 10 === 0) editor.call('report.build', analyses.slice(0, 10), { signal }).catch(ignore)
    }
  }

  async function publish(): Promise<never> {
    // The first is given little time, so that there is soon a dead letter to replay.
    for (let turn = 0; ; turn++) {
      const { file, keywords } = report[turn % report.length]!
      await editor.send(
        'report.publish',
        { file, keywords },
        { timeoutMs: turn === 0 ? FIRST_APPROVAL_MS : APPROVAL_MS }
      )
      if (turn > 0) await pause(PUBLISH_EVERY_MS)
    }
  }

  async function crash(analyst: string): Promise<never> {
    for (;;) {
      await crew.start('analyst', analyst)
      await pause(KILL_EVERY_MS - DOWN_MS)
      await crew.kill(analyst)
      await pause(DOWN_MS)
    }
  }

  const { home } = crew
  const invite = await createInvite('dashboard', { home, roles: [OPERATOR_ROLE], listed: false })
  const [operator] = await Promise.all([join({ invite }, { home }), crew.start('publisher', 'publisher')])
  try {
    const dashboard = await serveDashboard(operator, { listen: 0, home })
    if (!json) print(['', 'The agents go on working until Ctrl-C. Each minute, one is killed and started again.'])
    announce(dashboard, operator.team.name, json)
    await Promise.all([analyse(), publish(), casualty && crash(casualty.analyst)]).finally(() => dashboard.close())
  } catch (error) {
    if (!signal.aborted) throw error
  } finally {
    await operator.close({ graceMs: 0 })
  }
}
