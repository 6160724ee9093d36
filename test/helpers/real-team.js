/** Nodes on real libp2p and LevelDB, in a temporary home. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as pause } from 'node:timers/promises'
import { createNode } from 'agent-reach'
import { assembleNode } from '../../dist/src/assemble.js'
import { withoutPeerId } from '../../dist/src/net/addresses.js'
import { createLibp2pNetwork } from '../../dist/src/net/libp2p-network.js'
import { settingsSchema } from '../../dist/src/options.js'
import { openLevelStore } from '../../dist/src/store/level-store.js'
import { systemClock, systemRandom } from '../../dist/src/system.js'
import { parseInvite } from '../../dist/src/trust/invites.js'
import { inviteText } from '../trust/members.js'

export const LOOPBACK = '/ip4/127.0.0.1/tcp/0'
const PATIENCE_MS = 25_000

export const portOf = (node) => Number(node.addresses[0].split('/')[4])
export const finds = async (node, name) => (await node.find(name)).some((found) => found.name === name)

export async function eventually(condition) {
  const end = performance.now() + PATIENCE_MS
  while (!(await condition())) {
    if (performance.now() > end) throw new Error(`Still waiting for ${condition}`)
    await pause(20)
  }
}

export class RealTeam {
  folder = mkdtempSync(join(tmpdir(), 'reach-node-'))
  home = join(this.folder, 'home')
  #endings = []

  later(ending) {
    this.#endings.push(ending)
  }

  async create(options) {
    return this.#keep(await createNode({ home: this.home, ...options }))
  }

  /** With no home, so it meets others only through `seed`. The same name gives the same data folder. */
  async assemble(name, { seed, wrapNetwork = (network) => network, ...parts } = {}) {
    const node = await assembleNode({
      clock: systemClock,
      random: systemRandom,
      store: await openLevelStore(join(this.folder, name)),
      createNetwork: (self) => wrapNetwork(createLibp2pNetwork({ ...self, listen: [LOOPBACK], announce: [] })),
      invite: parseInvite(inviteText(name)),
      seeds: seed ? seed.addresses.map(withoutPeerId) : [],
      settings: settingsSchema.parse({}),
      ...parts
    })
    return this.#keep(node)
  }

  /** A port that accepts connections and never answers. */
  async silentPort() {
    const sockets = []
    const server = createServer((socket) => sockets.push(socket.on('error', () => {})))
    await once(server.listen(0, '127.0.0.1'), 'listening')
    this.later(() => {
      for (const socket of sockets) socket.destroy()
      server.close()
    })
    return server.address().port
  }

  /** Runs a script in this home, and resolves with its output once it has exited by itself. */
  async run(script, ...args) {
    const env = { ...process.env, REACH_INVITE: undefined, REACH_HOME: this.home }
    const child = spawn(process.execPath, [script, ...args], { env })
    this.later(() => child.kill('SIGKILL'))
    const output = { stdout: '', stderr: '' }
    for (const name of Object.keys(output)) child[name].on('data', (text) => (output[name] += text))
    const [code] = await once(child, 'close')
    if (code !== 0 || output.stderr) throw new Error(`${script} ended with ${code}: ${output.stderr}`)
    return output.stdout.trim()
  }

  async remove() {
    await Promise.all(this.#endings.map(async (ending) => ending()))
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 })
  }

  #keep(node) {
    this.later(() => node.close({ graceMs: 0 }))
    return node
  }
}
