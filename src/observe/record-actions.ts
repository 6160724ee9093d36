/** `reach.records.*`: reading the records that the team's key has signed, and handing the team new ones. */
import { z } from 'zod'
import type { Context } from '../api.ts'
import type { Caller } from '../delivery/calling/caller.ts'
import type { Entry } from '../discovery/catalog.ts'
import type { Discovery } from '../discovery/discovery.ts'
import { bytesSchema } from '../protocol/bytes-schema.ts'
import { until } from '../protocol/chores.ts'
import { messageOf, ReachError } from '../protocol/errors.ts'
import { inMiB, limits, MINUTE, SECOND } from '../protocol/limits.ts'
import { inBatches } from '../trust/record-exchange.ts'
import type { ActionHost } from './host.ts'

/** Each costs a handshake. */
const ASKED_AT_ONCE = 16
/** Neighbours pass a record on far quicker than one node can dial them all, so that is left to go first. */
const HEAD_START_MS = 100
const PER_NODE_MS = 5 * SECOND
const LATE = 'It did not answer in time.'

const recordsSchema = z.strictObject({ records: z.array(bytesSchema) })
const publishSchema = recordsSchema.extend({
  waitMs: z.number().min(0).max(MINUTE),
  readmits: z.boolean().default(false)
})
const pageSchema = z.object({ records: z.array(bytesSchema), pages: z.int() })
const confirmationSchema = z.object({
  /** The other nodes that have the change in force and on their disks. */
  confirmed: z.int(),
  /** Those that are listed, and did not say so in time. They learn it from the first member that they meet. */
  unconfirmed: z.array(z.object({ id: z.string(), agent: z.string(), reason: z.string() }))
})

export type Confirmation = z.infer<typeof confirmationSchema>
export type RecordPage = z.infer<typeof pageSchema>

const FAULTS = {
  forged: "was not signed by this team's key",
  retired: "was signed by a key that is retired, or is not in the line of the team's keys. Use the team's newest key",
  full: `does not fit: a team has at most ${limits.teamRecords} records, and ${inMiB(limits.allTeamRecordBytes)} of them`
}

export function provideRecordActions({ node, capabilities }: ActionHost, discovery: Discovery, caller: Caller): void {
  const { catalog } = discovery
  const { clock, roster } = node

  async function put({ records }: z.infer<typeof recordsSchema>): Promise<void> {
    for (const bytes of records) {
      const reception = roster.own.take(bytes)
      if (reception === 'news' || reception === 'known') continue
      throw new ReachError('DENIED', `The record ${FAULTS[reception]}.`, { final: true })
    }
    await roster.saved()
  }

  async function publish(
    { records, waitMs, readmits }: z.infer<typeof publishSchema>,
    ctx: Context
  ): Promise<Confirmation> {
    const end = clock.now() + waitMs
    await put({ records })
    const others = () => catalog.listed().filter(({ id }) => id !== node.self.principal.id)
    if (readmits && discovery.seedFaults().length > 0) await until(clock, PER_NODE_MS, () => others().length > 0)
    if (others().length > ASKED_AT_ONCE) await new Promise<void>((resolve) => clock.after(HEAD_START_MS, resolve))
    const misses = new Map(others().map((entry) => [entry, 'There was no time left to ask it.']))
    const report: Confirmation = { confirmed: 0, unconfirmed: [] }
    const askEach = async (waiting: Entry[]) => {
      for (let entry = waiting.pop(); entry; entry = waiting.pop()) {
        const timeoutMs = Math.min(PER_NODE_MS, end - clock.now())
        if (timeoutMs <= 0) return
        // A slow node's dial may have timed out since. One that refused at once is gone, and is not waited for.
        const waitForProvider = misses.get(entry) === LATE && timeoutMs
        try {
          const options = { to: entry.id, timeoutMs, signal: ctx.signal, waitForProvider }
          await caller.call('reach.records.put', { records }, options)
          misses.delete(entry)
          report.confirmed++
        } catch (error) {
          const isLate = error instanceof ReachError && error.code === 'DEADLINE'
          misses.set(entry, isLate ? LATE : messageOf(error))
        }
      }
    }
    const missing = () => [...misses.keys()].filter(({ id }) => catalog.get(id)?.manifest.body.left === false)
    // On a busy machine a dial can outlast its call. It goes on meanwhile, so the next round finds the link up.
    for (let round = 1; ; round++) {
      const [waiting, before] = [missing(), report.confirmed]
      await Promise.all(Array.from({ length: ASKED_AT_ONCE }, () => askEach(waiting)))
      if (round > 1 && report.confirmed === before) break
    }
    for (const entry of missing()) {
      report.unconfirmed.push({ id: entry.id, agent: entry.manifest.author.agent, reason: misses.get(entry)! })
    }
    return report
  }

  capabilities.provideBuiltIn(
    'reach.records.list',
    {
      description: "A page of the records that the team's key has signed",
      input: z.strictObject({ page: z.int().min(0) }),
      output: pageSchema
    },
    ({ page }: { page: number }): RecordPage => {
      const pages = inBatches(roster.own.all())
      return { records: pages[page] ?? [], pages: pages.length }
    }
  )
  capabilities.provideBuiltIn(
    'reach.records.put',
    { description: 'Takes signed records, and answers once they are on disk', input: recordsSchema, idempotent: true },
    put
  )
  capabilities.provideBuiltIn(
    'reach.records.publish',
    {
      description: 'Hands signed records to the team, and says how many nodes have them',
      input: publishSchema,
      output: confirmationSchema
    },
    publish
  )
}
