import { once } from 'node:events'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { credentials, loadPackageDefinition, Server, ServerCredentials } from '@grpc/grpc-js'
import { loadSync } from '@grpc/proto-loader'
import { readChunks } from '../harness/chunks.js'

const { Bench } = loadPackageDefinition(loadSync(join(import.meta.dirname, 'echo.proto')))

// Channelz keeps books on every call, and the default window of 64 KB holds up large messages.
const tuning = { 'grpc.enable_channelz': 0, 'grpc-node.flow_control_window': 8 * 2 ** 20 }

async function stream(call) {
  const { text, count } = call.request
  for (let sent = 0; sent < count; sent++) if (!call.write({ text })) await once(call, 'drain')
  call.end()
}

export async function serve({ tls }) {
  const server = new Server(tuning)
  server.addService(Bench.service, { echo: ({ request }, reply) => reply(null, request), stream })
  const identity = { private_key: Buffer.from(tls.key), cert_chain: Buffer.from(tls.cert) }
  const port = await promisify(server.bindAsync).call(
    server,
    '127.0.0.1:0',
    ServerCredentials.createSsl(null, [identity])
  )
  return { address: `ipv4:127.0.0.1:${port}` }
}

export function connect({ address, tls }) {
  const client = new Bench(address, credentials.createSsl(Buffer.from(tls.cert)), {
    ...tuning,
    'grpc.enable_http_proxy': 0,
    'grpc.ssl_target_name_override': 'localhost' // TLS allows no IP address as a server name
  })
  return {
    operations: {
      echo: promisify(client.echo).bind(client),
      stream: readChunks((request, onChunk) => once(client.stream(request).on('data', onChunk), 'end'))
    }
  }
}
