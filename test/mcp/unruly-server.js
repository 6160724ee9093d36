// A server of revision 2025-11-25 with no SDK, so that it can do what an SDK would not allow.
import { createInterface } from 'node:readline'

const has = (flag) => process.argv.includes(flag)
const send = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }))
const say = (value) => ({ content: [{ type: 'text', text: String(value) }] })
const never = new Promise(() => {})
const replies = new Map()
const held = []
const canceled = []
let asked = 0

const counted = { type: 'object', properties: { count: { type: 'integer' } }, required: ['count'] }
const tools = {
  pid: { annotations: { readOnlyHint: true }, run: () => say(process.pid) },
  env: { run: () => say(JSON.stringify(process.env)) },
  give: { outputSchema: counted, run: (result) => result },
  count: { inputSchema: counted, run: ({ count }) => say(count) },
  'odd name!': { inputSchema: { type: 'object', properties: { a: { $ref: '#/nowhere' } } }, run: () => say('odd') },
  unsound: { inputSchema: 'none', run: () => say('unsound') },
  hold: { annotations: { readOnlyHint: true }, run: () => new Promise((go) => held.push(() => go(say(process.pid)))) },
  held: { run: () => say(held.length) },
  release: { run: () => say(held.splice(0).map((go) => go()).length) },
  canceled: { run: () => say(canceled.length) },
  crash: { run: () => process.stderr.write('out of memory\n', () => process.exit(3)) && never },
  garble: { run: () => process.stdout.write('working... ') && say('garbled') },
  emit: { run: ({ line }) => console.log(line) ?? never },
  chatter: {
    run({ ms }) {
      const logging = setInterval(() => console.log('still working'), 20)
      return new Promise((done) => setTimeout(() => done(clearInterval(logging) ?? say('done')), ms))
    }
  },
  freeze: { run: () => process.stderr.write('deadlock\n', () => process.kill(process.pid, 'SIGSTOP')) && never },
  refuse: { run: () => Promise.reject({ code: -32602, message: 'No such city', data: { near: 'Oslo' } }) },
  add: {
    run({ name, remove }) {
      tools[name] = { run: () => say(name) }
      delete tools[remove]
      send({ method: 'notifications/tools/list_changed' })
      return say('added')
    }
  },
  ask: {
    run({ method = 'elicitation/create' }) {
      const id = `ask-${++asked}`
      send({ id, method, params: { message: 'Sure?', requestedSchema: { type: 'object', properties: {} } } })
      return new Promise((resolve) =>
        replies.set(id, ({ result, error }) => resolve(say(error?.message ?? result.action)))
      )
    }
  }
}

const methods = {
  initialize: () => ({
    protocolVersion: '2025-11-25',
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: 'tests/Unruly MCP Server', version: '1.0.0' }
  }),
  ping: () => ({}),
  'tools/list'({ cursor = '0' }) {
    const all = Object.entries(tools).map(([name, tool]) => ({ name, inputSchema: { type: 'object' }, ...tool }))
    const next = Number(cursor) + 4
    const nextCursor = has('--endless') ? '4' : next < all.length ? String(next) : undefined
    return { tools: all.slice(Number(cursor), next), nextCursor }
  },
  'tools/call': ({ name, arguments: args }) => tools[name].run(args)
}

if (has('--banner')) console.log('Starting the server')
createInterface(process.stdin).on('line', async (line) => {
  const message = JSON.parse(line)
  const { id, method, params = {} } = message
  if (method === 'notifications/cancelled') canceled.push(params)
  if (!method) return replies.get(id)(message)
  if (has('--echo')) console.log(`got ${line}`)
  if (id === undefined) return has('--echo') && send({ id: null, error: { code: -32601, message: 'Method not found' } })
  if (!methods[method] && has('--strict')) process.exit(1)
  try {
    if (!methods[method]) throw { code: -32601, message: 'Method not found' }
    send({ id, result: await methods[method](params) })
  } catch (error) {
    send({ id, error })
  }
})
