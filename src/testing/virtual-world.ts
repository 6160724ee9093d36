import type { z } from 'zod'
import type { Parts } from '../assemble.ts'
import { settingsSchema } from '../options.ts'
import { defaults } from '../protocol/limits.ts'
import type { InviteLimits } from '../protocol/principal.ts'
import { Administrator } from '../trust/administrator.ts'
import { issueInvite, parseInvite, type Invite } from '../trust/invites.ts'
import { SEED_BYTES, SigningKey } from '../trust/keys.ts'
import type { TeamKey } from '../trust/team-key.ts'
import { addressOf, MemoryHub, type ResetOptions } from './memory-hub.ts'
import { SeededRandom, type Seed } from './seeded-random.ts'
import { sharedVerifiers } from './shared-verifiers.ts'
import { Timeline } from './timeline.ts'
import { VIRTUAL_EPOCH } from './virtual-clock.ts'
import { VirtualMachine, type MachineOptions } from './virtual-machine.ts'

const SEED_PORT = 4001

export interface InviteOptions {
  /** Another name gives another team. */
  team?: string
  roles?: readonly string[]
  lifeMs?: number
  /** Fixes the invite's own key, whatever was issued before it. */
  seed?: Seed
  limits?: InviteLimits
  /** In place of the team's first. */
  key?: TeamKey
}

export interface StartOptions extends MachineOptions, Pick<Parts, 'observe' | 'onRoster' | 'meetLocals' | 'verifiers'> {
  /** Defaults to the machine's name. */
  agent?: string
  roles?: readonly string[]
  /** In place of `agent` and `roles`. */
  invite?: Invite
  /** Ports or multiaddrs to join through. Defaults to the first machine. */
  seeds?: ReadonlyArray<number | string>
  settings?: z.input<typeof settingsSchema>
}

/** Real nodes on in-memory ports. The same seed and the same steps give the same history. */
export function createVirtualWorld({ seed }: { seed: Seed }): VirtualWorld {
  return new VirtualWorld(seed)
}

export class VirtualWorld {
  readonly timeline = new Timeline()
  readonly hub: MemoryHub
  /** For a scenario's own choices. */
  readonly random: SeededRandom
  readonly machines = new Map<string, VirtualMachine>()
  /** Lets time pass until a promise settles or a condition holds. */
  readonly run = this.timeline.runUntil.bind(this.timeline)
  private readonly inviteRandom: SeededRandom
  private seedPort: number | undefined

  constructor(seed: Seed) {
    this.random = new SeededRandom(seed)
    this.inviteRandom = this.random.fork('invites')
    this.hub = new MemoryHub(this.timeline, this.random.fork('hub'))
  }

  get now(): number {
    return this.timeline.now
  }

  teamKey(team = 'virtual'): TeamKey {
    return new SigningKey(this.random.fork(`team ${team}`).bytes(SEED_BYTES))
  }

  /** Signs with the team's key, and acts through the machine's node, which must have the operator role. */
  administrator(machine: VirtualMachine, key = this.teamKey(machine.node.team.name)): Promise<Administrator> {
    return this.run(Administrator.through(machine.node, { key, date: () => machine.clock.date() }))
  }

  invite(agent: string, options?: InviteOptions): Invite {
    return parseInvite(this.inviteText(agent, options))
  }

  inviteText(
    agent: string,
    {
      team = 'virtual',
      roles = [],
      lifeMs = defaults.inviteLifeMs,
      seed,
      limits,
      key = this.teamKey(team)
    }: InviteOptions = {}
  ): string {
    const serial = Math.floor(VIRTUAL_EPOCH + this.now)
    const request = {
      teamName: team,
      agent,
      roles,
      expiresAt: VIRTUAL_EPOCH + this.now + lifeMs,
      bootstrap: [],
      serial,
      ...(limits && { limits })
    }
    return issueInvite(key, request, seed === undefined ? this.inviteRandom : new SeededRandom(seed))
  }

  /** Adds a machine, and lets time pass until its node is up. */
  async start(name: string, options: StartOptions = {}): Promise<VirtualMachine> {
    const machine = this.add(name, options)
    await machine.restart()
    return machine
  }

  /** Adds a machine that is switched off. */
  add(name: string, options: StartOptions = {}): VirtualMachine {
    if (this.machines.has(name)) throw new Error(`There is a machine "${name}" already. Instances share an \`agent\`.`)
    const seeds = options.seeds ?? (this.seedPort === undefined ? [] : [this.seedPort])
    const port = options.port ?? (this.seedPort === undefined ? SEED_PORT : undefined)
    this.seedPort ??= port
    const parts = {
      invite: options.invite ?? this.invite(options.agent ?? name, { roles: options.roles }),
      seeds: seeds.map((seed) => (typeof seed === 'number' ? addressOf(seed) : seed)),
      settings: settingsSchema.parse(options.settings ?? {}),
      observe: options.observe,
      onRoster: options.onRoster,
      meetLocals: options.meetLocals,
      verifiers: options.verifiers ?? sharedVerifiers
    }
    const machine = new VirtualMachine(name, this.hub, this.random.fork(`machine ${name}`), parts, { ...options, port })
    this.machines.set(name, machine)
    return machine
  }

  advance(ms: number): Promise<void> {
    return this.timeline.advance(ms)
  }

  /** Silently. The machines that are not listed form one more group. */
  partition(...groups: ReadonlyArray<readonly VirtualMachine[]>): void {
    this.hub.partition(groups.map((group) => group.map((machine) => machine.host)))
  }

  /** Silently, and in this direction only. */
  block(from: VirtualMachine, to: VirtualMachine): void {
    this.hub.block(from.host, to.host)
  }

  unblock(from: VirtualMachine, to: VirtualMachine): void {
    this.hub.unblock(from.host, to.host)
  }

  /** Breaks the connections between two machines, and loses the bytes in flight. */
  reset(first: VirtualMachine, second: VirtualMachine, options?: ResetOptions): void {
    this.hub.reset(first.host, second.host, options)
  }

  /** Lifts every block and partition. */
  heal(): void {
    this.hub.heal()
  }
}
