/** Keeps a running node's invite the one that its settings give. */
import { unwatchFile, watchFile } from 'node:fs'
import type { ReachNode } from 'agent-reach'
import { FaultsError } from '../config/check.ts'
import { describeNearExpiry, readInvite, type GivenInvite } from '../config/invite.ts'
import type { Config } from '../config/load.ts'
import { messageOf } from '../failure.ts'
import { log } from './log.ts'

const WATCH_EVERY_MS = 500
const REMIND_EVERY_MS = 86_400_000

export class Membership {
  private readonly node: ReachNode
  private config: Config
  private invite: GivenInvite | undefined
  private readonly reminder = setInterval(() => this.remind(), REMIND_EVERY_MS).unref()

  constructor(node: ReachNode, config: Config, invite: GivenInvite | undefined) {
    this.node = node
    this.config = config
    this.invite = invite
    this.watch()
    this.remind()
    // The file may have changed while the node started.
    this.onChange()
  }

  /** Throws if this node could not take up the invite of these settings. */
  async read(config: Config): Promise<GivenInvite | undefined> {
    const invite = await readInvite(config)
    const { name, team } = this.node
    if (invite ? invite.agent === name && invite.team.id === team.id : !this.invite) return invite
    const now = invite ? `is for "${invite.agent}" in the team ${invite.team.name} (${invite.team.id})` : 'is gone'
    const place = config.settings.inviteFile ?? config.placeOf(['invite'])
    const running = `This node is "${name}" in ${team.name} (${team.id}), which only a restart can change.`
    throw new FaultsError([`${place}: The invite ${now}. ${running}`])
  }

  async follow(config: Config, invite: GivenInvite | undefined): Promise<void> {
    if (invite && invite.text !== this.invite?.text) {
      await this.node.renewInvite(invite.text)
      log(`renewed the invite, until ${invite.expiresAt.toISOString()}`)
    }
    this.invite = invite
    const hasMoved = config.settings.inviteFile !== this.config.settings.inviteFile
    if (hasMoved) this.unwatch()
    this.config = config
    if (hasMoved) this.watch()
  }

  close(): void {
    clearInterval(this.reminder)
    this.unwatch()
  }

  /** Polling also sees the swap of a symbolic link, which is how Kubernetes updates a mounted secret. */
  private watch(): void {
    const { inviteFile } = this.config.settings
    if (inviteFile) watchFile(inviteFile, { interval: WATCH_EVERY_MS, persistent: false }, this.onChange)
  }

  private unwatch(): void {
    const { inviteFile } = this.config.settings
    if (inviteFile) unwatchFile(inviteFile, this.onChange)
  }

  private readonly onChange = () => {
    this.read(this.config)
      .then((invite) => this.follow(this.config, invite))
      .catch((error: unknown) => log(`warning: The old invite stays in force. ${messageOf(error)}`))
  }

  private remind(): void {
    const reminder = this.invite && describeNearExpiry(this.invite)
    if (reminder) log(`warning: ${reminder}`)
  }
}
