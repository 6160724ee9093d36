import { createHash } from 'node:crypto'
import { Server } from 'node:net'
import { Middlewares, ServiceBroker, Transporters } from 'moleculer'

const HOST = '127.0.0.1'

// The TCP transporter listens on every interface and has no option for a host. Nothing else listens in this process.
const listen = Server.prototype.listen
Server.prototype.listen = function (options, ready) {
  return listen.call(this, { ...options, host: HOST }, ready)
}

// Left alone, it dials the host name that the other node reports.
class LoopbackTransporter extends Transporters.TCP {
  getNodeAddress() {
    return HOST
  }
}

function encryption(secret) {
  const material = createHash('sha384').update(secret).digest()
  return Middlewares.Transmit.Encryption(material.subarray(0, 32), 'aes-256-cbc', material.subarray(32))
}

async function start(nodeID, { aes, tls }, { urls, service }) {
  const transporter = new LoopbackTransporter({ udpDiscovery: false, port: 0, urls })
  const broker = new ServiceBroker({
    nodeID,
    transporter,
    logger: false,
    middlewares: aes ? [encryption(tls.key)] : [],
    skipProcessEventRegistration: true
  })
  if (service) broker.createService(service)
  await broker.start()
  return { broker, port: transporter.opts.port }
}

export async function serve(settings) {
  const service = { name: 'bench', actions: { echo: (ctx) => ctx.params } }
  const { port } = await start('server', settings, { service })
  return { address: `${HOST}:${port}/server` }
}

export async function connect(settings) {
  const { broker } = await start('client', settings, { urls: [settings.address] })
  await broker.waitForServices('bench', 30_000, 50)
  return { operations: { echo: (input) => broker.call('bench.echo', input) } }
}
