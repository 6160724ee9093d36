/** Real libp2p nodes and LevelDB on loopback as a backend. */
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { defaults } from '../../protocol/limits.ts'
import { systemClock, systemRandom } from '../../system.ts'
import { issueInvite, parseInvite } from '../../trust/invites.ts'
import { SEED_BYTES, SigningKey } from '../../trust/keys.ts'
import type { Backend, MachineSpec, WireOf } from '../backend.ts'
import { SeededRandom, type Seed } from '../seeded-random.ts'
import { Disk } from './disk.ts'
import { RealMachine } from './machine.ts'
import { Switchboard } from './switchboard.ts'

/** Backends that share `teamSeed` and fill in each other's `board.names` form one network, in any processes. */
export async function createRealBackend(seed: Seed, teamSeed = systemRandom.bytes(SEED_BYTES)): Promise<RealBackend> {
  return new RealBackend(await mkdtemp(join(tmpdir(), 'reach-test-')), seed, new SigningKey(teamSeed))
}

class RealBackend implements Backend<RealMachine> {
  readonly kind = 'real'
  readonly clock = systemClock
  readonly board = new Switchboard()
  private readonly folder: string
  private readonly random: SeededRandom
  private readonly ownKey: SigningKey
  private readonly namedKeys = new Map<string, SigningKey>()
  private readonly machines: RealMachine[] = []

  constructor(folder: string, seed: Seed, teamKey: SigningKey) {
    this.folder = folder
    this.random = new SeededRandom(seed).fork('jitter')
    this.ownKey = teamKey
  }

  teamKey(team: string): SigningKey {
    const key = this.namedKeys.get(team) ?? new SigningKey(systemRandom.bytes(SEED_BYTES))
    this.namedKeys.set(team, key)
    return key
  }

  addMachine(spec: MachineSpec<RealMachine>): RealMachine {
    const { agent, roles, team } = spec
    const expiresAt = systemClock.date() + defaults.inviteLifeMs
    const key = team === undefined ? this.ownKey : this.teamKey(team)
    const invite = issueInvite(key, { teamName: team ?? 'test', agent, roles, expiresAt, bootstrap: [] }, systemRandom)
    const machine = new RealMachine(spec, {
      board: this.board,
      disk: new Disk(join(this.folder, String(this.machines.length))),
      invite: parseInvite(invite),
      jitter: () => this.random.fraction()
    })
    this.machines.push(machine)
    return machine
  }

  rewire(wireOf: WireOf): void {
    this.board.rewire(wireOf)
    for (const { sockets } of this.machines) sockets?.review()
  }

  reset(first: RealMachine, second: RealMachine): void {
    first.sockets?.reset(second.name)
    second.sockets?.reset(first.name)
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.machines.map(({ port }) => port))
    await this.board.close()
    await rm(this.folder, { recursive: true, force: true })
  }
}
