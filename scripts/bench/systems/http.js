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

function clientOf(url, token) {
  const { hostname, port } = new URL(url)
  const agent = new http.Agent({ keepAlive: true })
  const headers = { 'content-type': 'application/json', authorization: `Bearer ${token}` }
  const open = (path, value) =>
    new Promise((resolve, reject) => {
      http
        .request({ hostname, port, path, method: 'POST', agent, headers }, resolve)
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

async function holdSocket({ sidecar, token }) {
  const socket = new WebSocket(`${sidecar.replace('http', 'ws')}/v1/agent`, {
    headers: { authorization: `Bearer ${token}` }
  })
  await once(socket, 'open')
  socket.send(JSON.stringify({ type: 'provide', capability: 'socket' }))
  await once(socket, 'message')
  socket.on('message', (data) => {
    const { type, job, input } = JSON.parse(data)
    if (type === 'job') socket.send(JSON.stringify({ type: 'result', job, value: input }))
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
