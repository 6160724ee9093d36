/** Compares what nodes `find` with what the running nodes provide. */
import { messageOf } from '../protocol/errors.ts'
import type { NodeHandle } from './node-handle.ts'
import type { Recorder } from './recorder.ts'
import { asSeenBy, type Teams } from './teams.ts'

/** By `capability id`. */
type Offers = Map<string, { capability: string; id: string }>

export class Views {
  private readonly recorder: Recorder
  private readonly nodes: ReadonlyMap<string, NodeHandle>
  private readonly teams: Teams
  private sampled = 0
  private laggard = 0

  constructor(recorder: Recorder, nodes: ReadonlyMap<string, NodeHandle>, teams: Teams) {
    this.teams = teams
    this.recorder = recorder
    this.nodes = nodes
  }

  async sample(): Promise<void> {
    const { history, settings, now: at } = this.recorder
    const { running, offersTo } = this.truth()
    const asked = Math.min(settings.sampleNodes, running.length)
    const viewers = Array.from({ length: asked }, () => running[this.sampled++ % running.length]!)
    const views = await Promise.all(viewers.map((viewer) => this.compare(viewer, offersTo(viewer))))
    const wrong = views.reduce((sum, view) => sum + view.wrong, 0)
    const right = views.reduce((sum, view) => sum + view.right, 0)
    const agreeing = views.filter((view) => view.wrong === 0).length
    history.samples.push({
      at,
      running: running.length,
      asked,
      agreeing,
      accuracy: wrong ? right / (right + wrong) : 1
    })
  }

  /** Begins with the node that differed last time, so that a large network is seldom asked in full. */
  async difference(): Promise<string | undefined> {
    const { running, offersTo } = this.truth()
    for (let left = running.length; left > 0; left--, this.laggard++) {
      const viewer = running[this.laggard % running.length]!
      const { example } = await this.compare(viewer, offersTo(viewer))
      if (example) return example
    }
    return undefined
  }

  private truth(): { running: NodeHandle[]; offersTo: (viewer: NodeHandle) => Offers } {
    const running = [...this.nodes.values()].filter(({ state }) => state === 'running')
    const byTeam = new Map<string | undefined, Offers>()
    for (const viewer of running) {
      if (byTeam.has(viewer.team)) continue
      const offers: Offers = new Map()
      for (const provider of running) {
        for (const name of provider.provided) {
          const [capability, { id }] = [asSeenBy(provider.who, name), provider]
          if (this.teams.shows(viewer, provider, name)) offers.set(`${capability} ${id}`, { capability, id })
        }
      }
      byTeam.set(viewer.team, offers)
    }
    return { running, offersTo: ({ team }) => byTeam.get(team)! }
  }

  private async compare(viewer: NodeHandle, offers: Offers) {
    const seen: Offers = new Map()
    try {
      for (const { name, providers } of await viewer.unwatched.find()) {
        const capability = asSeenBy(viewer.who, name)
        for (const { id } of providers) seen.set(`${capability} ${id}`, { capability, id })
      }
    } catch (error) {
      return { right: 0, wrong: offers.size + 1, example: `\`find\` fails on "${viewer.name}": ${messageOf(error)}` }
    }
    const missing = [...offers].filter(([offer]) => !seen.has(offer))
    const stale = [...seen].filter(([offer]) => !offers.has(offer))
    const offer = (missing[0] ?? stale[0])?.[1]
    const verb = missing[0] ? 'does not see' : 'still sees'
    return {
      right: offers.size - missing.length,
      wrong: missing.length + stale.length,
      example: offer && `"${viewer.name}" ${verb} "${offer.capability}" at "${this.recorder.namesById.get(offer.id)}"`
    }
  }
}
