/** Provides an A2A agent's skills, for as long as it serves its card. */
import { setTimeout as delay } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import type { AgentCard } from '@a2a-js/sdk'
import { A2A_TAG, A2A_VERSION } from '../../a2a/wire.ts'
import { formatDuration } from '../../common/durations.ts'
import { excerptOf } from '../../common/words.ts'
import { messageOf } from '../../failure.ts'
import type { Job } from '../../provide/job.ts'
import type { Connect, Offer, Session } from '../bridge.ts'
import { Agent, CardReader } from './agent.ts'
import { Run } from './run.ts'
import type { A2aSettings } from './settings.ts'

const MAX_DESCRIPTION = 1000
const MAX_NAME_PIECE = 60

const asName = (text: string) =>
  text
    .replaceAll(/[^\p{L}\p{M}\p{N}._-]+/gu, '-')
    .slice(0, MAX_NAME_PIECE)
    .replaceAll(/^[._-]+|[._-]+$/g, '')

class A2aBridge {
  private readonly settings: A2aSettings
  private readonly session: Session
  private readonly reader: CardReader
  private card: AgentCard | undefined
  private running = 0
  /** Since the last check. A job that was given up may mean an agent that hangs. */
  private hasGivenUp = false

  constructor(settings: A2aSettings, session: Session) {
    this.settings = settings
    this.session = session
    this.reader = new CardReader(settings)
  }

  async refresh(signal: AbortSignal): Promise<void> {
    const card = await this.reader.read(signal)
    if (isDeepStrictEqual(card, this.card)) return
    const agent = new Agent(card, this.settings)
    const fault = await agent.probe()
    if (fault) throw new Error(`The agent ${fault}, the address for its messages. If that is wrong, give \`endpoint\`.`)
    this.session.offer(this.offersOf(agent))
    this.card = card
  }

  async watch(): Promise<void> {
    const { signal } = this.session
    const { checkEvery } = this.settings
    for (;;) {
      await delay(checkEvery, undefined, { signal })
      const patienceMs = Math.max(checkEvery, 1000)
      const late = AbortSignal.timeout(patienceMs)
      await this.refresh(late).catch((error: unknown) => {
        if (!late.aborted) throw error
        // An agent with one thread cannot answer while it works, and slow is not dead.
        if (this.running === 0 || this.hasGivenUp)
          throw new Error(`The agent did not serve its card within ${formatDuration(patienceMs)}.`)
      })
      this.hasGivenUp = false
    }
  }

  private offersOf(agent: Agent): Map<string, Offer> {
    const { card } = agent
    const { log, name: bridge } = this.session
    const {
      prefix = asName(card.name.toLowerCase()) || bridge,
      skills,
      idempotent,
      concurrency,
      timeout
    } = this.settings
    const ids = card.skills.map(({ id }) => id)
    const absent = [...(skills ?? []), ...idempotent].filter((id) => id !== '*' && !ids.includes(id))
    if (absent.length > 0) {
      const fault = `The agent has no skill ${absent.join(', ')}. It has: ${excerptOf(ids.join(', '))}.`
      if (skills?.every((id) => absent.includes(id))) throw new Error(fault)
      log(`warning: ${fault}`)
    }
    const offers = new Map<string, Offer>()
    const shared = card.skills.filter(({ id }) => skills?.includes(id) ?? true)
    // An agent that lists no skill still takes messages.
    for (const skill of card.skills.length > 0 ? shared : [undefined]) {
      const name = skill ? `${prefix}.${asName(skill.id || skill.name)}` : prefix
      if (offers.has(name)) {
        log(`warning: The skill "${excerptOf(skill!.id)}" is left out, since another is named ${name}.`)
        continue
      }
      const examples = skill?.examples.length ? ` For example: ${skill.examples.join('; ')}` : ''
      const options = {
        description: `${skill?.description || card.description}${examples}`.slice(0, MAX_DESCRIPTION).toWellFormed(),
        tags: { [A2A_TAG]: A2A_VERSION },
        idempotent: idempotent.some((id) => id === '*' || id === skill?.id),
        concurrency,
        timeoutMs: timeout
      }
      const way = { probe: () => agent.probe(), start: (job: Job) => void this.run(job, agent, skill?.id) }
      offers.set(name, { options, way })
    }
    return offers
  }

  private async run(job: Job, agent: Agent, skillId: string | undefined): Promise<void> {
    this.running++
    job.ctx.signal.addEventListener('abort', () => (this.hasGivenUp = true))
    void new Run(job, agent, skillId).start()
    await job.outcome.catch(() => {})
    this.running--
  }
}

export const connect: Connect<A2aSettings> = async (settings, session) => {
  const bridge = new A2aBridge(settings, session)
  await bridge.refresh(session.signal)
  bridge.watch().catch((error: unknown) => session.lose(messageOf(error)))
}
