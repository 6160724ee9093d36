/** The teams that this one has added, as their records stand now. */
import { partnerIn, qualify, unqualified } from '../protocol/names.ts'
import type { Principal } from '../protocol/principal.ts'
import type { Roster } from '../trust/roster.ts'
import { activePartners, GRANT, nameTag, PARTNER, type Terms } from './records.ts'

export interface Granted {
  readonly capabilities: ReadonlySet<string>
  readonly events: ReadonlySet<string>
}

/** Replaced whole when either team changes a record about the other. */
export interface Partner extends Readonly<Terms> {
  readonly id: string
  readonly granted: Granted
  /** What it has granted this team. Unknown until one of its nodes has been met. */
  readonly received: (Granted & { readonly nameTag: string }) | undefined
}

const setsOf = ({ capabilities = [], events = [] }: { capabilities?: string[]; events?: string[] } = {}): Granted => ({
  capabilities: new Set(capabilities),
  events: new Set(events)
})

export class Partners {
  /** Hears of each team whose `get` may now answer otherwise. */
  onChange: (team: string) => void = () => {}
  private readonly roster: Roster
  private readonly byTeam = new Map<string, Partner>()
  private readonly followed = new Set<string>()

  constructor(roster: Roster) {
    this.roster = roster
    roster.own.watch(PARTNER, (team) => this.review(team))
    roster.own.watch(GRANT, (team) => this.review(team))
  }

  get(team: string): Partner | undefined {
    return this.byTeam.get(team)
  }

  /** Whether the name was a partner's, and is no longer. */
  wasRemoved(name: string): boolean {
    const named = [...this.roster.own.list(PARTNER).values()].filter((terms) => terms.name === name)
    return named.length > 0 && named.every(({ isRemoved }) => isRemoved)
  }

  named(name: string): Partner | undefined {
    return [...this.byTeam.values()].find((partner) => partner.name === name)
  }

  /**
   * A partner's member, as this team sees it. Its team chose its agent's name and its roles, so they are put under the
   * partner's name, where no comparison can take them for this team's.
   */
  introduce(principal: Principal): Principal | undefined {
    const partner = this.byTeam.get(principal.team)
    if (!partner) return undefined
    const roles = Object.freeze(principal.roles.map((role) => qualify(partner.name, role)))
    return Object.freeze({ ...principal, agent: qualify(partner.name, principal.agent), roles })
  }

  /** The partner of one who was introduced, unless either team has since shut it out. */
  of(principal: Principal): Partner | undefined {
    const partner = this.byTeam.get(principal.team)
    if (!partner || partnerIn(principal.agent) !== partner.name) return undefined
    return this.roster.barOn(principal) ? undefined : partner
  }

  /** An invite names this team's capabilities as "its name for this team/capability". This gives them their own names. */
  withLimitsHere(principal: Principal, { received }: Partner): Principal {
    const call = principal.limits?.call?.flatMap((pattern) => {
      const name = partnerIn(pattern)
      if (name === undefined) return pattern === '*' ? pattern : []
      return nameTag(this.roster.own.team, name) === received?.nameTag ? unqualified(pattern) : []
    })
    return call ? { ...principal, limits: { ...principal.limits, call } } : principal
  }

  private review(changed: string): void {
    const active = activePartners(this.roster.own)
    // Two homes may each have given one name to another team. Then neither counts, as a call could go to the wrong one.
    const isAlone = (name: string) => active.filter(([, terms]) => terms.name === name).length === 1
    const sound = new Map(active.filter(([id, { name }]) => id !== this.roster.own.team && isAlone(name)))
    for (const team of new Set([...this.byTeam.keys(), ...sound.keys()])) {
      const terms = sound.get(team)
      if (team !== changed && this.byTeam.has(team) === (terms !== undefined)) continue
      if (terms) this.byTeam.set(team, this.read(team, terms))
      else this.byTeam.delete(team)
      this.onChange(team)
    }
  }

  private read(id: string, terms: Terms): Partner {
    const { own } = this.roster
    const theirs = this.roster.of(id)
    theirs.follow(terms.lineage)
    if (!this.followed.has(id)) theirs.watch(GRANT, () => this.review(id))
    this.followed.add(id)
    const received = theirs.get(GRANT, own.team)
    return {
      ...terms,
      id,
      granted: setsOf(own.get(GRANT, id)),
      received: received && { ...setsOf(received), nameTag: received.nameTag }
    }
  }
}
