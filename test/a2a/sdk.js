/** The A2A SDK's own client and server, with its objects written as JSON. */
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import * as a2a from '@a2a-js/sdk'
import { ClientFactory } from '@a2a-js/sdk/client'
import {
  AgentEvent,
  DefaultRequestHandler,
  InMemoryTaskStore,
  ServerCallContext,
  UnauthenticatedUser
} from '@a2a-js/sdk/server'
import { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } from '@a2a-js/sdk/server/express'
import express from 'express'
import { TOKEN } from '../http/client.js'

export const state = (name) => `TASK_STATE_${name}`
export const textOf = (message) => message?.parts.map(({ text }) => text).join('')

const requestOf = (said, { configuration, ...more } = {}) =>
  a2a.SendMessageRequest.fromJSON({
    message: {
      messageId: randomUUID(),
      role: 'ROLE_USER',
      parts: Array.isArray(said) ? said : [{ text: said }],
      ...more
    },
    configuration
  })

async function* asJson(events) {
  for await (const event of events) yield a2a.StreamResponse.toJSON(event)
}

export async function all(events) {
  const seen = []
  for await (const event of events) seen.push(event)
  return seen
}

export async function clientOf(url, capability) {
  const client = await new ClientFactory().createFromUrl(`${url}/a2a/${capability}/`)
  const options = { serviceParameters: { Authorization: `Bearer ${TOKEN}` } }
  const send = async (said, more) => a2a.Task.toJSON(await client.sendMessage(requestOf(said, more), options))
  return {
    send,
    start: (said, more) => send(said, { ...more, configuration: { returnImmediately: true } }),
    card: () => client.getAgentCard(options),
    stream: (said, more) => asJson(client.sendMessageStream(requestOf(said, more), options)),
    subscribe: (id) => asJson(client.resubscribeTask({ id }, options)),
    get: async (id, historyLength) => a2a.Task.toJSON(await client.getTask({ id, historyLength }, options)),
    cancel: async (id) => a2a.Task.toJSON(await client.cancelTask({ id }, options)),
    list: (asked = {}) => client.listTasks(a2a.ListTasksRequest.fromJSON(asked), options)
  }
}

/** `act` gets the text of each message, and the means to answer it. */
export async function serveAgent(act, { card: given, binding = 'JSONRPC', version = '1.0', port = 0, before } = {}) {
  const app = express()
  const server = app.listen(port, '127.0.0.1')
  await once(server, 'listening')
  const url = `http://127.0.0.1:${server.address().port}`
  const agent = { url, server, port: server.address().port, heard: [], canceled: [] }
  agent.card = {
    name: 'Travel Desk',
    description: 'Plans trips.',
    version: '1.0.0',
    capabilities: { streaming: true },
    supportedInterfaces: [{ url: `${url}/rpc`, protocolBinding: binding, protocolVersion: version }],
    skills: [{ id: 'book', name: 'Book', description: 'Books a trip.', tags: ['trip'] }],
    ...given
  }
  const executor = {
    async execute({ userMessage, taskId, contextId, task, request }, bus) {
      const message = a2a.Message.toJSON(userMessage)
      agent.heard.push({ ...message, requestMetadata: request.metadata })
      const words = (text) => text && { messageId: randomUUID(), role: 'ROLE_AGENT', parts: [{ text }], contextId }
      const publish = (kind, type, value) =>
        bus.publish(AgentEvent[kind](type.fromJSON({ taskId, contextId, ...value })))
      await act(textOf(message), {
        message,
        isFollowUp: task !== undefined,
        reply: (parts) => publish('message', a2a.Message, { ...words('-'), parts, taskId: undefined }),
        begin: () =>
          task
            ? bus.publish(AgentEvent.task(task))
            : publish('task', a2a.Task, { id: taskId, status: { state: state('SUBMITTED') } }),
        status: (name, text) =>
          publish('statusUpdate', a2a.TaskStatusUpdateEvent, { status: { state: state(name), message: words(text) } }),
        artifact: (text, append) =>
          publish('artifactUpdate', a2a.TaskArtifactUpdateEvent, {
            artifact: { artifactId: 'plan', name: 'Plan', parts: [{ text }] },
            append
          })
      })
    },
    async cancelTask(taskId, bus) {
      agent.canceled.push(taskId)
      const event = a2a.TaskStatusUpdateEvent.fromJSON({ taskId, status: { state: state('CANCELED') } })
      bus.publish(AgentEvent.statusUpdate(event))
    }
  }
  const tasks = new InMemoryTaskStore()
  const requestHandler = new DefaultRequestHandler(a2a.AgentCard.fromJSON(agent.card), tasks, executor)
  const legacyCompat = { enabled: version === '0.3' }
  if (before) app.use(before)
  const agentCardProvider = async () => a2a.AgentCard.fromJSON(agent.card)
  app.use(`/${a2a.AGENT_CARD_PATH}`, agentCardHandler({ agentCardProvider }))
  const handler = binding === 'JSONRPC' ? jsonRpcHandler : restHandler
  app.use('/rpc', handler({ requestHandler, userBuilder: UserBuilder.noAuthentication, legacyCompat }))
  /** As a task ends with no further message. */
  agent.complete = async (id, text) => {
    const context = new ServerCallContext({ user: new UnauthenticatedUser() })
    const { status, artifacts } = a2a.Task.fromJSON({
      status: { state: state('COMPLETED') },
      artifacts: [{ artifactId: 'plan', parts: [{ text }] }]
    })
    await tasks.save({ ...(await tasks.load(id, context)), status, artifacts }, context)
  }
  agent.stop = () => new Promise((closed) => server.close(closed).closeAllConnections())
  return agent
}
