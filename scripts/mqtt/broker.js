/** Mosquitto on a loopback port, with its state in a folder. */
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir, userInfo } from 'node:os'
import { join } from 'node:path'
import mqtt from 'mqtt'
import { eventually } from '../../test/helpers/real-team.js'

export const LOGIN = { username: 'plant', password: 'a password for the tests' }
export const MAX_PACKET_BYTES = 100_000

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await new Promise((closed) => server.close(closed))
  return port
}

export class Broker {
  folder = mkdtempSync(join(tmpdir(), 'reach-mqtt-'))
  log = ''
  #clients = []

  /** `launcher` begins the broker's command line. */
  constructor({ maxPacketBytes = MAX_PACKET_BYTES, launcher = [] } = {}) {
    Object.assign(this, { maxPacketBytes, launcher })
  }

  /** Again, for a restart on the same port and state. */
  async start() {
    this.port ??= await freePort()
    this.url = `mqtt://127.0.0.1:${this.port}`
    const [config, passwords] = ['mosquitto.conf', 'passwords'].map((name) => join(this.folder, name))
    writeFileSync(passwords, '', { mode: 0o600 })
    execFileSync('mosquitto_passwd', ['-b', passwords, LOGIN.username, LOGIN.password])
    const settings = {
      listener: `${this.port} 127.0.0.1`,
      user: userInfo().username,
      password_file: passwords,
      persistence: true,
      persistence_location: `${this.folder}/`,
      max_queued_messages: 0,
      max_packet_size: this.maxPacketBytes,
      set_tcp_nodelay: true,
      log_type: 'all'
    }
    writeFileSync(
      config,
      Object.entries(settings)
        .map((pair) => `${pair.join(' ')}\n`)
        .join('')
    )
    this.log = ''
    const env = { PATH: `${process.env.PATH}:/usr/sbin` }
    const [program, ...args] = [...this.launcher, 'mosquitto', '-c', config]
    this.child = spawn(program, args, { env, stdio: ['ignore', 'ignore', 'pipe'] })
    this.child.stderr.on('data', (text) => (this.log += text))
    await once(this.child, 'spawn')
    await eventually(
      () => / running/.test(this.log) || (this.child.exitCode !== null && Promise.reject(new Error(this.log)))
    )
  }

  /** On SIGTERM it saves its sessions. */
  async stop(signal = 'SIGTERM') {
    if (this.child.kill(signal)) await once(this.child, 'exit')
  }

  /** It reconnects, and subscribes again, by itself. */
  async client(options) {
    const client = await mqtt.connectAsync(this.url, { ...LOGIN, protocolVersion: 5, reconnectPeriod: 50, ...options })
    this.#clients.push(client.on('error', () => {}))
    return client
  }

  async remove() {
    await Promise.all(this.#clients.map((client) => client.endAsync(true)))
    await this.stop('SIGKILL')
    rmSync(this.folder, { recursive: true, force: true })
  }
}
