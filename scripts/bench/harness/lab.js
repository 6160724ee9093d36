// Owns the processes and the temporary folder of one suite, so that none outlives it.
import { fork, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { constants, tmpdir } from 'node:os'
import { join } from 'node:path'
import { systems } from '../systems/index.js'
import { writeCertificate } from './certificate.js'

// Longer than a call's default deadline, so that a lost call is reported as such and not as a hung process.
const ANSWER_MS = 150_000
const STOP_MS = 15_000

export const PROGRAM = join(import.meta.dirname, '../../../dist/node/main.js')

// Signals skip 'exit' listeners unless they are handled.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]))
}

const running = (child) => child.pid !== undefined && child.exitCode === null && child.signalCode === null

async function stop(child) {
  if (!running(child)) return
  const overdue = setTimeout(() => child.kill('SIGKILL'), STOP_MS)
  child.kill()
  await once(child, 'exit')
  clearTimeout(overdue)
}

/** Runs one of the actions of agent.js in `child`, which takes one at a time. */
async function ask(child, action, args = {}) {
  if (!running(child)) throw new Error(`the process ended before "${action}"`)
  const waiting = new AbortController()
  const overdue = setTimeout(() => child.kill('SIGKILL'), ANSWER_MS + (args.seconds ?? 0) * 1000)
  try {
    child.send({ action, args })
    const { value, error } = await Promise.race([
      once(child, 'message', waiting).then(([answer]) => answer),
      once(child, 'exit', waiting).then(([code, signal]) => ({ error: `ended (${signal ?? code}) in "${action}"` }))
    ])
    if (error) throw new Error(error)
    return value
  } finally {
    clearTimeout(overdue)
    waiting.abort()
  }
}

export async function withLab(work) {
  const dir = mkdtempSync(join(tmpdir(), 'reach-bench-'))
  const children = []
  const adopt = (child) => {
    children.push(child)
    return child
  }
  const sweep = () => {
    for (const child of children.filter(running)) child.kill('SIGKILL')
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 })
  }
  process.on('exit', sweep)

  try {
    const tls = await writeCertificate(dir)
    // The user's own REACH_* settings could lead a node into a real team.
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('REACH_'))
    const env = {
      ...Object.fromEntries(inherited),
      NODE_ENV: 'production',
      NODE_EXTRA_CA_CERTS: tls.certFile,
      REACH_HOME: join(dir, 'home')
    }

    /** Starts a process with one system loaded, and no other. */
    async function agent(system, execArgv = [], module = systems[system].module) {
      const child = adopt(
        fork(join(import.meta.dirname, 'agent.js'), { env, execArgv, stdio: ['ignore', 2, 2, 'ipc'] })
      )
      const { settings } = systems[system]
      const importMs = await ask(child, 'load', { module, settings: { ...settings, tls } })
      return {
        importMs,
        ask: (action, args) => ask(child, action, args),
        stop: () => stop(child),
        crash: () => child.kill('SIGKILL')
      }
    }

    /** Starts servers, a client that has had a first reply from one, and their broker if they need one. */
    async function pair(system, { execArgv = () => [], settings = () => ({}), servers = 1, module } = {}) {
      const broker = await systems[system].startBroker?.(lab)
      const server = await agent(system, execArgv('server'), module)
      const served = { broker, ...(await settings('server', broker)) }
      const address = await server.ask('serve', served)
      for (let number = 2; number <= servers; number++) {
        const other = await agent(system, execArgv(`server${number}`), module)
        await other.ask('serve', served)
      }
      const client = await agent(system, execArgv('client'), module)
      const { operations } = await client.ask('connect', { broker, address, ...(await settings('client', broker)) })
      return { server, client, operations }
    }

    const lab = { dir, env, tls, agent, pair, spawn: (...args) => adopt(spawn(...args)) }
    return await work(lab)
  } finally {
    // Latest first: clients leave before their servers, and those before their brokers.
    for (const child of children.toReversed()) await stop(child)
    process.off('exit', sweep)
    sweep()
  }
}
