/** A handler's question as an MCP request, and the client's response as its answer. */
import { isSpecType, type InputRequest } from '@modelcontextprotocol/server'
import { isMapping } from '../common/shapes.ts'
import { formatJson, jsonOrText } from '../json.ts'
import { questionSchema, type ClientTraits, type Question } from './shared.ts'
import { toMcpJson } from './values.ts'

export interface Asking extends Pick<Question, 'key' | 'together'> {
  request: InputRequest
  /** Throws if the response is no answer. */
  answerIn(this: void, response: unknown): unknown
}

const ONE_ANSWER = {
  type: 'object',
  properties: { answer: { type: 'string', title: 'Answer', description: 'Text, or JSON such as true or 42' } },
  required: ['answer']
}

function contentOf(response: unknown): { answer?: unknown } {
  if (isSpecType.ElicitResult(response) && response.action === 'accept') return response.content ?? {}
  throw new Error('The user gave no answer.')
}

function textOrJson(response: unknown): unknown {
  const { answer } = contentOf(response)
  if (answer === undefined) throw new Error('The user gave no answer.')
  return jsonOrText(answer)
}

export function askingOf(question: unknown): Asking {
  const { data } = questionSchema.safeParse(question)
  if (data) {
    const { method, params = {}, key, together } = data
    return { request: { method, params: toMcpJson(params) } as InputRequest, key, together, answerIn: (given) => given }
  }
  const elicit = (params: unknown) => ({ method: 'elicitation/create', params }) as InputRequest
  if (isMapping(question) && isSpecType.ElicitRequestFormParams(question))
    return { request: elicit(toMcpJson(question)), answerIn: contentOf }
  const message = typeof question === 'string' ? question : formatJson(question, 0)
  return { request: elicit({ message, requestedSchema: ONE_ANSWER }), answerIn: textOrJson }
}

export function canAnswer(
  { elicitation, sampling, roots }: ClientTraits['capabilities'],
  request: InputRequest
): boolean {
  if (request.method === 'roots/list') return roots !== undefined
  if (request.method === 'sampling/createMessage')
    return sampling !== undefined && ('tools' in sampling || !(request.params.tools ?? request.params.toolChoice))
  if (!elicitation) return false
  return request.params.mode === 'url' ? 'url' in elicitation : 'form' in elicitation || !('url' in elicitation)
}
