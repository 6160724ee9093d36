/** This node's own place in its team: the invite that it holds, and whether the team has shut it out. */
import { pack, unpack } from '../protocol/codec.ts'
import { libraryError, type ReachError } from '../protocol/errors.ts'
import type { EventStream } from '../protocol/events.ts'
import { BARS, type Bar, type DialFailure } from '../protocol/ports.ts'
import type { Identity } from './credentials.ts'
import type { Invite } from './invites.ts'
import { agentTag, SUSPENDED, TEAM_KEY } from './membership-records.ts'
import type { Roster } from './roster.ts'

const NEW_INVITE = 'Give it a new one from `reach invite`.'

export class Membership {
  /** Why the team refuses this node, by the team's own record or by the word of a member that was dialled. */
  exclusion: ReachError | undefined
  private readonly self: Identity
  private readonly roster: Roster
  private readonly events: EventStream
  private reported: Bar | undefined

  constructor(self: Identity, roster: Roster, events: EventStream) {
    this.self = self
    this.roster = roster
    this.events = events
    roster.onChange(() => this.review())
  }

  /** With the end of its suspension, if it had one: those who have not heard of that would let it tell them nothing. */
  get credential(): Uint8Array {
    const { credential, principal } = this.self
    const pardon = this.roster.own.latest(SUSPENDED.kind, agentTag(principal.team, principal.agent))
    return pardon?.body === null ? pack({ ...(unpack(credential) as object), pardon: pardon.bytes }) : credential
  }

  /** A suspended node does start, or it could never learn that its suspension has ended. */
  throwIfRevoked({ principal } = this.self): void {
    const bar = this.roster.barOn(principal)
    if (!bar || bar === 'suspended') return
    if (principal === this.self.principal) this.reported = bar
    throw this.errorFor(bar, principal.invite)
  }

  review(): void {
    this.report(this.roster.barOn(this.self.principal))
  }

  /** A refusal proves nothing, so it is reported and changes nothing. */
  onDialFailed(reason: DialFailure): void {
    if (BARS.includes(reason as Bar)) this.report(reason as Bar)
  }

  /** Throws, and changes nothing, unless the new identity is the same agent's, and in good standing. */
  renew(next: Identity): void {
    const { self } = this
    const [old, { agent, team, invite, lineage }] = [self.principal, next.principal]
    if (team !== old.team) {
      const message = `The invite is for another team, "${next.teamName}". This node stays in "${self.teamName}".`
      throw libraryError('WRONG_TEAM', message)
    }
    if (agent !== old.agent) {
      const advice = `Get one with \`reach invite ${old.agent}\`.`
      throw libraryError('INVALID_INVITE', `The invite is for the agent "${agent}", not "${old.agent}". ${advice}`)
    }
    if (Boolean(next.principal.limits?.relayOnly) !== Boolean(old.limits?.relayOnly)) {
      throw libraryError(
        'INVALID_INVITE',
        'Only one of the two invites is relay-only. Restart the node with the new one.'
      )
    }
    this.throwIfRevoked(next)
    Object.assign(self, next)
    this.roster.own.follow(lineage)
    this.review()
    this.events.emit?.({ type: 'invite.renewed', invite, previous: old.invite })
  }

  /** After each rotation, takes an invite of the new key if `reissue` can give one. A revoked node stays revoked. */
  followKey(reissue: () => Promise<Invite>, take: (invite: Invite) => void): void {
    const follow = async () => {
      const { principal } = this.self
      if (this.roster.own.lineage.length <= principal.lineage.length || this.reported === 'revoked') return
      const invite = await reissue()
      if (invite.terms.lineage.length > principal.lineage.length) take(invite)
    }
    // If the key has left the home, `reach key retire` names this node.
    this.roster.own.watch(TEAM_KEY, () => void follow().catch(() => {}))
  }

  private report(bar: Bar | undefined): void {
    if (bar === this.reported) return
    this.reported = bar
    this.exclusion = bar && this.errorFor(bar, this.self.principal.invite)
    if (this.exclusion) this.events.problem(this.exclusion)
  }

  private errorFor(bar: Bar, invite: string): ReachError {
    const { principal, teamName } = this.self
    const { agent } = principal
    const refused = `so the team "${teamName}" refuses this node`
    if (bar === 'suspended') {
      return libraryError('SUSPENDED', `"${agent}" is suspended, ${refused} until \`reach unsuspend ${agent}\`.`)
    }
    const fault = bar === 'revoked' ? 'is revoked' : 'was signed by a team key that is now retired'
    return libraryError('REVOKED', `The invite ${invite} of "${agent}" ${fault}, ${refused}. ${NEW_INVITE}`)
  }
}
