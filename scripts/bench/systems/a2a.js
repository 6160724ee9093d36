// JSON-RPC, the SDK's default binding. The agent answers with a message, its cheapest reply: no task is stored.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import http from 'node:http'
import https from 'node:https'
import { AGENT_CARD_PATH, AgentCard, Role } from '@a2a-js/sdk'
import { ClientFactory } from '@a2a-js/sdk/client'
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server'
import { agentCardHandler, jsonRpcHandler, UserBuilder } from '@a2a-js/sdk/server/express'
import express from 'express'

export const wrap = (role, value) => ({ messageId: randomUUID(), role, parts: [{ content: { $case: 'data', value } }] })
export const unwrap = (answer) => (answer.artifacts?.[0] ?? answer).parts[0].content.value

const executor = {
  async execute({ userMessage, contextId }, bus) {
    bus.publish(AgentEvent.message({ ...wrap(Role.ROLE_AGENT, unwrap(userMessage)), contextId }))
    bus.finished()
  },
  async cancelTask() {}
}

export async function serve({ secure, tls }) {
  const app = express().disable('etag') // it would hash every reply
  const server = secure ? https.createServer({ key: tls.key, cert: tls.cert }, app) : http.createServer(app)
  server.keepAliveTimeout = 600_000 // connections stay open while the other systems have their turn
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const address = `${secure ? 'https' : 'http'}://127.0.0.1:${server.address().port}`

  const card = AgentCard.fromJSON({
    name: 'echo',
    version: '1.0.0',
    capabilities: {},
    supportedInterfaces: [{ url: `${address}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }]
  })
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor)
  app.use(`/${AGENT_CARD_PATH}`, agentCardHandler({ agentCardProvider: requestHandler }))
  app.use(express.json({ limit: '16mb' })) // ahead of the SDK's own parser, which stops at 100 KB
  app.use('/rpc', jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }))
  return { address }
}

// The client uses Node's fetch, which keeps connections alive and trusts NODE_EXTRA_CA_CERTS.
export async function connect({ address, token }) {
  const client = await new ClientFactory().createFromUrl(address)
  const options = token && { serviceParameters: { Authorization: `Bearer ${token}` } }
  const echo = async (input) => unwrap(await client.sendMessage({ message: wrap(Role.ROLE_USER, input) }, options))
  return { operations: { echo }, client, options }
}
