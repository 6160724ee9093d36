// The tools that the conformance suite asks a server to have. With --older it speaks revision 2025-11-25 alone.
import { setTimeout as delay } from 'node:timers/promises'
import {
  CLIENT_CAPABILITIES_META_KEY,
  inputRequired,
  MissingRequiredClientCapabilityError,
  Server
} from '@modelcontextprotocol/server'
import { serveStdio, StdioServerTransport } from '@modelcontextprotocol/server/stdio'

const text = (words) => ({ type: 'text', text: words })
const say = (words) => ({ content: [text(words)] })
const image = {
  type: 'image',
  mimeType: 'image/png',
  data: Buffer.from('\x89PNG\r\n\x1a\n', 'latin1').toString('base64')
}
const audio = { type: 'audio', mimeType: 'audio/wav', data: Buffer.from('RIFF\x04\0\0\0WAVE').toString('base64') }
const resource = { type: 'resource', resource: { uri: 'test://note', mimeType: 'text/plain', text: 'A note.' } }
const string = { type: 'string' }
const object = (properties, more) => ({ type: 'object', properties, ...more })

const form = (message, properties) => ({
  method: 'elicitation/create',
  params: { message, requestedSchema: object(properties) }
})
const sample = (prompt) => ({
  method: 'sampling/createMessage',
  params: { messages: [{ role: 'user', content: text(prompt) }], maxTokens: 100 }
})
const roots = { method: 'roots/list', params: {} }
const name = form('What is your name?', { name: string })
const confirm = form('Please confirm', { ok: { type: 'boolean' } })
const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }))
const declaredIn = (request) => request.envelope?.[CLIENT_CAPABILITIES_META_KEY] ?? {}

/** A tool that asks each round of questions in turn, and then repeats the last answers. */
const asking = (roundsOf) => (request, args) => {
  const rounds = roundsOf(args, request)
  const { inputResponses = {} } = request
  let round = Number(request.requestState() ?? 0)
  if (Object.keys(rounds[round]).every((key) => key in inputResponses)) round++
  if (round < rounds.length) return inputRequired({ inputRequests: rounds[round], requestState: String(round) })
  return say(`state-ok: ${JSON.stringify(inputResponses)}`)
}

async function thrice(action) {
  for (const step of [0, 1, 2]) await action(step).then(() => delay(50))
  return say('Done.')
}
const logging = (request) => thrice((step) => request.log('info', `Step ${step}`))

const tools = {
  test_simple_text: () => say('This is a simple text response for testing.'),
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({ content: [audio] }),
  test_embedded_resource: () => ({ content: [resource] }),
  test_multiple_content_types: () => ({ content: [text('Three kinds:'), image, resource] }),
  test_error_handling: () => ({ ...say('This tool fails on purpose.'), isError: true }),
  test_tool_with_logging: logging,
  test_logging_tool: logging,
  test_tool_with_progress: ({ notify, _meta: { progressToken } }) =>
    thrice((step) =>
      notify({ method: 'notifications/progress', params: { progressToken, progress: step * 50, total: 100 } })
    ),
  test_sampling: asking(({ prompt }) => [{ reply: sample(prompt) }]),
  test_elicitation: asking(({ message }) => [{ user: form(message, { username: string, email: string }) }]),
  test_elicitation_sep1034_defaults: asking(() => [
    {
      defaults: form('Check these', {
        name: { ...string, default: 'John Doe' },
        age: { type: 'integer', default: 30 },
        score: { type: 'number', default: 95.5 },
        status: { ...string, enum: ['active', 'inactive', 'pending'], default: 'active' },
        verified: { type: 'boolean', default: true }
      })
    }
  ]),
  test_elicitation_sep1330_enums: asking(() => [
    {
      choices: form('Choose', {
        untitledSingle: { ...string, enum: ['option1', 'option2', 'option3'] },
        titledSingle: { ...string, oneOf: titled('value1', 'value2') },
        legacyEnum: { ...string, enum: ['opt1', 'opt2'], enumNames: ['One', 'Two'] },
        untitledMulti: { type: 'array', items: { ...string, enum: ['option1', 'option2', 'option3'] } },
        titledMulti: { type: 'array', items: { anyOf: titled('value1', 'value2') } }
      })
    }
  ]),
  test_streaming_elicitation: asking(() => [{ confirm }]),
  test_input_required_result_elicitation: asking(() => [{ user_name: name }]),
  test_input_required_result_sampling: asking(() => [{ capital_question: sample('What is the capital of France?') }]),
  test_input_required_result_list_roots: asking(() => [{ client_roots: roots }]),
  test_input_required_result_request_state: asking(() => [{ confirm }]),
  test_input_required_result_tampered_state: asking(() => [{ confirm }]),
  test_input_required_result_multiple_inputs: asking(() => [
    { user_name: name, greeting: sample('Greet me'), client_roots: roots }
  ]),
  test_input_required_result_multi_round: asking(() => [
    { step1: name },
    { step2: form('Which color?', { color: string }) }
  ]),
  test_input_required_result_capabilities: asking((_args, request) => {
    const { elicitation, sampling } = declaredIn(request)
    return [{ ...(elicitation && { name }), ...(sampling && { greeting: sample('Greet me') }) }]
  }),
  test_missing_capability(request) {
    if (declaredIn(request).sampling) return say('It is declared.')
    throw new MissingRequiredClientCapabilityError({ requiredCapabilities: { sampling: {} } })
  },
  async test_trigger_tool_change(_request, _args, server) {
    tools[`added_${Object.keys(tools).length}`] = () => say('New.')
    await server.sendToolListChanged()
    return say('Changed.')
  },
  test_header: () => say('Taken.'),
  json_schema_2020_12_tool: () => say('Taken.')
}

const inputSchemas = {
  test_sampling: object({ prompt: string }),
  test_elicitation: object({ message: string }),
  test_header: object({ region: { ...string, 'x-mcp-header': 'Region' } }),
  json_schema_2020_12_tool: object(
    { name: string, address: { $ref: '#/$defs/address' }, contactMethod: string, phone: string, email: string },
    {
      $schema: 'https://json-schema.org/draft/2020-12/schema',
      $defs: { address: object({ street: string, city: string }, { $anchor: 'addressDef' }) },
      allOf: [{ anyOf: [{ required: ['phone'] }, { required: ['email'] }] }],
      if: { properties: { contactMethod: { const: 'phone' } }, required: ['contactMethod'] },
      // oxlint-disable-next-line unicorn/no-thenable
      then: { required: ['phone'] },
      else: { required: ['email'] },
      additionalProperties: false
    }
  )
}

function createServer() {
  const capabilities = { tools: { listChanged: true }, logging: {} }
  const server = new Server({ name: 'conformance', version: '1.0.0' }, { capabilities })
  server.setRequestHandler('tools/list', () => ({
    tools: Object.keys(tools).map((tool) => ({
      name: tool,
      description: `For ${tool}.`,
      inputSchema: inputSchemas[tool] ?? object({})
    }))
  }))
  server.setRequestHandler('tools/call', ({ params }, { mcpReq }) =>
    tools[params.name](mcpReq, params.arguments, server)
  )
  return server
}

if (process.argv.includes('--older')) await createServer().connect(new StdioServerTransport())
else serveStdio(createServer)
