/** Dials each bootstrap address, for ever, whenever the member last met there is not known to be alive. */
import { backoffMs } from '../protocol/chance.ts'
import type { NodeContext } from '../protocol/context.ts'
import { libraryError, type ReachError } from '../protocol/errors.ts'
import { MINUTE } from '../protocol/limits.ts'
import type { DialFailure } from '../protocol/ports.ts'
import type { Catalog } from './catalog.ts'
import { DIAL_EXPLANATIONS, REFUSAL_CODES } from './dial-failures.ts'
import type { Neighbours } from './neighbours.ts'

const REDIAL = { initialMs: 500, maxMs: 3000 }
const RELAY_IN_ADDRESS = /\/p2p\/(\w+)\/p2p-circuit/

interface Seed {
  address: string
  member?: string
  failure?: DialFailure
  failures: number
  isDialling: boolean
  nextDialAt: number
}

export class Seeds {
  private readonly node: NodeContext
  private readonly catalog: Catalog
  private readonly neighbours: Neighbours
  private readonly seeds: Seed[]
  /** While the node starts, a refusal fails the start. Later it is reported as a problem. */
  onRefused: (error: ReachError) => void

  constructor(node: NodeContext, catalog: Catalog, neighbours: Neighbours, addresses: string[]) {
    this.node = node
    this.catalog = catalog
    this.neighbours = neighbours
    this.onRefused = (error) => node.events.problem(error)
    this.seeds = addresses.map((address) => ({ address, failures: 0, isDialling: false, nextDialAt: -Infinity }))
  }

  get isDialling(): boolean {
    return this.seeds.some((seed) => seed.isDialling)
  }

  get hasAnswered(): boolean {
    return this.seeds.some((seed) => seed.member !== undefined)
  }

  isSeed(id: string): boolean {
    return this.seeds.some((seed) => seed.member === id)
  }

  tick(): void {
    const now = this.node.clock.now()
    for (const seed of this.seeds) {
      const { member } = seed
      const isAlive = member && (this.catalog.hasContact(member) || this.catalog.get(member)?.listed)
      if (seed.isDialling || now < seed.nextDialAt || (isAlive && !this.neighbours.isAlone)) continue
      const shares = member === undefined ? 1 + this.countBetterRelayed() : 1
      if (this.neighbours.drawsRedial(shares)) void this.dial(seed)
      else seed.nextDialAt = now + REDIAL.maxMs
    }
  }

  /** For error messages: why the seeds have brought no peers. */
  describeFailures(): string[] {
    return this.seeds.flatMap(({ address, failure, isDialling }) => {
      const reason = failure ?? (isDialling ? 'silent' : 'self')
      return reason === 'self' ? [] : [`${address} ${DIAL_EXPLANATIONS[reason]}`]
    })
  }

  /**
   * The members that are reserved at a relay which this node lacks, and cannot find in the catalog. A seed never met may
   * be that relay, and every node needs its own reservation, so each of them draws more nodes to try.
   */
  private countBetterRelayed(): number {
    const own = relaysIn(this.node.network.addresses())
    const isLacking = (relay: string) => !own.includes(relay) && !this.catalog.get(relay)
    return this.catalog.listed().filter(({ manifest }) => relaysIn(manifest.body.addresses).some(isLacking)).length
  }

  private async dial(seed: Seed): Promise<void> {
    const { clock, random } = this.node
    seed.isDialling = true
    const met = await this.neighbours.dial({ addresses: [seed.address] })
    const previous = seed.failure
    seed.isDialling = false
    if (typeof met !== 'string') {
      Object.assign(seed, {
        member: met.id,
        failure: undefined,
        failures: 0,
        nextDialAt: clock.now() + REDIAL.initialMs
      })
      return
    }
    seed.failure = met
    // A name that led here may lead to another member next time.
    const pauseMs = met === 'self' ? MINUTE : met === 'silent' ? 0 : backoffMs(random, REDIAL, ++seed.failures)
    seed.nextDialAt = clock.now() + pauseMs
    const code = REFUSAL_CODES[met]
    if (code && met !== previous) {
      // A node that was given no invite may not know which team it is in.
      const team = `This node is in the team "${this.node.self.teamName}".`
      this.onRefused(libraryError(code, `The bootstrap peer at ${seed.address} ${DIAL_EXPLANATIONS[met]}. ${team}`))
    }
  }
}

function relaysIn(addresses: readonly string[]): string[] {
  return addresses.flatMap((address) => RELAY_IN_ADDRESS.exec(address)?.[1] ?? [])
}
