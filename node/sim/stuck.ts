import { UsageError } from '../failure.ts'

/** The place of such an error is the last wait that was seen to begin. */
export class EndlessWait extends UsageError {}

/** Rejects if the process runs out of things to do first, where Node would exit without a word. */
export async function unlessStuck<T>(work: Promise<T>): Promise<T> {
  let giveUp!: () => void
  const stuck = new Promise<never>((_resolve, reject) => {
    giveUp = () => reject(new EndlessWait('The scenario waits for a promise that nothing can settle.'))
  })
  process.once('beforeExit', giveUp)
  try {
    return await Promise.race([work, stuck])
  } finally {
    process.off('beforeExit', giveUp)
  }
}
