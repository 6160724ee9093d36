export const CHUNKS_PER_STREAM = 10_000

export async function writeChunks({ text, count }, { progress }) {
  for (let sent = 0; sent < count; sent++) await progress({ text })
}

/** Makes an operation of `stream({ text, count }, onChunk)`, which ends when the last chunk has been read. */
export const readChunks =
  (stream, countFor = () => CHUNKS_PER_STREAM) =>
  async (input) => {
    const count = countFor(input)
    let sound = 0
    await stream({ text: input.text, count }, (chunk) => {
      if (chunk.text === input.text) sound++
    })
    if (sound !== count) throw new Error(`${sound} of ${count} chunks arrived as sent`)
    return input
  }
