import { writeFile } from 'node:fs/promises'
import { delimiter, join } from 'node:path'
import { createInterface } from 'node:readline'

const MISSING =
  'nats-server is not on PATH. Install it (sudo apt-get install nats-server), or leave it out with --only.'

/** Resolves to the broker's host:port once it listens. */
export async function startNatsServer({ dir, tls, spawn }) {
  const configFile = join(dir, 'nats.conf')
  const config = {
    host: '127.0.0.1',
    port: -1, // any free one
    max_payload: 16 * 2 ** 20, // Agent-Reach's limit; the default of 1 MiB refuses the largest shape
    jetstream: { store_dir: dir },
    tls: { cert_file: tls.certFile, key_file: tls.keyFile }
  }
  await writeFile(configFile, JSON.stringify(config, null, 2))

  // Debian installs it in /usr/sbin, which only root has on PATH.
  const env = { ...process.env, PATH: [process.env.PATH, '/usr/sbin'].join(delimiter) }
  const server = spawn('nats-server', ['--config', configFile], { env, stdio: ['ignore', 'ignore', 'pipe'] })
  return new Promise((resolve, reject) => {
    let lastLine
    createInterface(server.stderr).on('line', (line) => {
      lastLine = line
      const address = /Listening for client connections on (\S+)/.exec(line)?.[1]
      if (address) resolve(address)
    })
    server.on('error', (error) => reject(error.code === 'ENOENT' ? new Error(MISSING) : error))
    server.on('close', () => reject(new Error(`nats-server ended: ${lastLine}`)))
  })
}
