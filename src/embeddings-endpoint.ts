/** An `embed` function for an OpenAI-compatible endpoint. Its errors hold nothing of the key, the query string or the reply. */
import { text as readText } from 'node:stream/consumers'
import { z } from 'zod'
import type { Embed } from './api.ts'
import { limits } from './protocol/limits.ts'

export const endpointSchema = z.strictObject({
  url: z
    .url({ protocol: /^https?$/, error: 'expected a URL such as "http://localhost:11434/v1"', abort: true })
    .refine((url) => !new URL(url).username && !new URL(url).password, 'expected no credentials. Give `apiKey`'),
  model: z.string().min(1),
  apiKey: z
    .string()
    .trim()
    .regex(/^[!-~]+$/, 'expected printable ASCII with no spaces')
    .optional()
})

const replySchema = z.object({ data: z.array(z.object({ index: z.int(), embedding: z.array(z.number()) })) })

/** What the environment says, for the `embed` option. */
export function endpointFromEnvironment(): unknown {
  const { REACH_EMBED_URL: url, REACH_EMBED_MODEL: model, REACH_EMBED_KEY: apiKey } = process.env
  return url ? { url, model, apiKey: apiKey || undefined } : undefined
}

export function embedAt({ url: base, model, apiKey }: z.output<typeof endpointSchema>): Embed {
  const url = new URL(base)
  url.pathname = url.pathname.replace(/(\/embeddings)?\/*$/, '/embeddings')
  const fault = (what: string) => new Error(`${url.origin}${url.pathname} ${what}`)
  const headers = { 'content-type': 'application/json', ...(apiKey && { authorization: `Bearer ${apiKey}` }) }
  return async (input, { signal }) => {
    const request = { method: 'POST', headers, body: JSON.stringify({ model, input }), signal }
    const response = await fetch(url, { ...request, redirect: 'manual' }).catch((error: Error) => {
      throw fault(`cannot be reached (${(error.cause as NodeJS.ErrnoException | undefined)?.code ?? error.name})`)
    })
    if (!response.ok) {
      await response.body?.cancel()
      throw fault(`answered ${response.status}. Check the URL, the model and the key`)
    }
    try {
      const { data } = replySchema.parse(JSON.parse(await readText(bounded(response.body!))))
      return data.toSorted((a, b) => a.index - b.index).map(({ embedding }) => embedding)
    } catch {
      throw fault('gave a reply that is not a list of embeddings')
    }
  }
}

async function* bounded(body: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  let bytes = 0
  for await (const chunk of body) {
    if ((bytes += chunk.length) > limits.payloadBytes) throw new RangeError('too large')
    yield chunk
  }
}
