import { within } from '../protocol/chores.ts'
import type { NodeContext } from '../protocol/context.ts'
import { reasonOf, type Channel, type DialFailure, type Target } from '../protocol/ports.ts'

const NEXT_TARGET_AFTER_MS = 500

/** A refusal says the most. A node that is merely gone says the least. */
const rankOf = (reason: DialFailure) => ['absent', 'self', 'barred', 'silent'].indexOf(reason) + 1 || Infinity

/** Dials a partner's nodes in turn, without waiting for a silent one. Gives the first channel, or else why there is none. */
export async function firstToAnswer(
  { clock, network }: NodeContext,
  targets: readonly Target[],
  isWanted: () => boolean
): Promise<Channel | DialFailure> {
  let channel: Channel | undefined
  let failure: DialFailure = 'absent'
  let onAnswer!: () => void
  const answered = new Promise<void>((resolve) => (onAnswer = resolve))
  const dial = async (target: Target) => {
    const opened = await network.open(target, 'partner').catch(reasonOf)
    if (typeof opened === 'string') failure = rankOf(opened) > rankOf(failure) ? opened : failure
    else if (channel) opened.close()
    else {
      channel = opened
      onAnswer()
    }
  }
  const dials: Array<Promise<void>> = []
  for (const target of targets) {
    if (channel ?? !isWanted()) break
    dials.push(dial(target))
    await within(clock, NEXT_TARGET_AFTER_MS, Promise.race([answered, dials.at(-1)]))
  }
  await Promise.race([answered, Promise.all(dials)])
  return channel ?? failure
}
