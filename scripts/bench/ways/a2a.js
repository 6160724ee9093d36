// The A2A SDK's client, at a sidecar's endpoint, where every message is a durable task.
import { Role } from '@a2a-js/sdk'
import * as sdk from '../systems/a2a.js'
import { operationsOf } from './work.js'

export async function connect({ address, token }) {
  const agentOf = (name) => sdk.connect({ address: `${address}/a2a/${name}/`, token })
  const [{ operations }, { client, options }] = [await agentOf('echo'), await agentOf('stream')]
  async function stream(_name, input, onChunk) {
    for await (const { payload } of client.sendMessageStream({ message: sdk.wrap(Role.ROLE_USER, input) }, options)) {
      const { message } = payload.value.status ?? {}
      if (message) onChunk(sdk.unwrap(message))
    }
  }
  return { operations: operationsOf({ send: (_name, input) => operations.echo(input), stream }) }
}
