export const CHUNKS_PER_STREAM = 10_000

/** Makes an operation of `stream({ text, count }, onChunk)`, which ends when the last chunk has been read. */
export const readChunks = (stream) => async (input) => {
  let sound = 0
  await stream({ text: input.text, count: CHUNKS_PER_STREAM }, (chunk) => {
    if (chunk.text === input.text) sound++
  })
  if (sound !== CHUNKS_PER_STREAM) throw new Error(`${sound} of ${CHUNKS_PER_STREAM} chunks arrived as sent`)
  return input
}
