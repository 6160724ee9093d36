// A caller and an agent that know only HTTP. The same code serves with sidecars between them, and without.
import { once } from 'node:events'
import http from 'node:http'
import { WebSocket } from 'ws'

const POLLERS = 64

function onJson(message, use) {
  const chunks = []
  message.on('data', (chunk) => chunks.push(chunk))
  message.on('end', () => use(chunks.length > 0 ? JSON.parse(Buffer.concat(chunks).toString()) : undefined))
}

export function clientOf(url, token) {
  const { hostname, port } = new URL(url)
  const agent = new http.Agent({ keepAlive: true })
  const headers = { 'content-type': 'application/json', authorization: `Bearer ${token}` }
  const open = (path, value, accept) =>
    new Promise((resolve, reject) => {
      http
        .request(
          { hostname, port, path, method: 'POST', agent, headers: accept ? { ...headers, accept } : headers },
          resolve
        )
        .on('error', reject)
        .end(JSON.stringify(value))
    })
  const post = async (path, value) => {
    const response = await open(path, value)
    const body = await new Promise((resolve) => onJson(response, resolve))
    if (response.statusCode >= 300) throw new Error(`${path}: ${body.detail}`)
    return body
  }
  return { open, post }
}

async function answerPosts() {
  const server = http.createServer((request, response) =>
    onJson(request, (body) => {
      // A sidecar posts the job, which holds the input.
      response
        .setHeader('content-type', 'application/json')
        .end(JSON.stringify(body.type === 'job' ? body.input : body))
    })
  )
  server.keepAliveTimeout = 600_000 // connections stay open while the other systems have their turn
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { address: `http://127.0.0.1:${server.address().port}` }
}

/** Resolves, once the sidecar has taken the capabilities, with a function that sends it a message. */
export async function provideOverSocket({ sidecar, token }, capabilities, onMessage) {
  const socket = new WebSocket(`${sidecar.replace('http', 'ws')}/v1/agent`, {
    headers: { authorization: `Bearer ${token}` }
  })
  const say = (message) => socket.send(JSON.stringify(message))
  await once(socket, 'open')
  for (const capability of capabilities) {
    say({ type: 'provide', capability })
    await once(socket, 'message')
  }
  socket.on('message', (data) => onMessage(JSON.parse(data)))
  return say
}

async function holdSocket(settings) {
  const say = await provideOverSocket(settings, ['socket'], ({ type, job, input }) => {
    if (type === 'job') say({ type: 'result', job, value: input })
  })
  return {}
}

function poll({ sidecar, token }) {
  const { open, post } = clientOf(sidecar, token)
  const work = async () => {
    for (;;) {
      const offered = await post('/v1/work', { capabilities: ['poll'] })
      if (!offered) continue
      // The response stays open, and its first line is the job.
      const held = await open(`/v1/jobs/${offered.job}/take`)
      const [line] = await once(held, 'data')
      await post(`/v1/jobs/${offered.job}`, { type: 'result', value: JSON.parse(line).input })
    }
  }
  for (let count = 0; count < POLLERS; count++) void work()
  return {}
}

export const serve = (settings) => ({ url: answerPosts, socket: holdSocket, poll })[settings.way](settings)

export async function connect({ address, path, token, withFetch }) {
  const { post } = clientOf(address, token)
  const headers = { 'content-type': 'application/json', authorization: `Bearer ${token}` }
  const fetched = async (input) =>
    (await fetch(address + path, { method: 'POST', headers, body: JSON.stringify(input) })).json()
  return { operations: { echo: withFetch ? fetched : (input) => post(path, input) } }
}
