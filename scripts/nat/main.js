// Two nodes behind real NAT, and a relay-only node between them. Needs Linux, root, iproute2 and nftables.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { setTimeout as pause } from 'node:timers/promises'
import { createInvite, createTeam } from '../../dist/src/admin.js'
import { Networks, privateIp, RELAY_IP, TCP_PORT, WEB_PORT } from './networks.js'

const REACH = join(import.meta.dirname, '../../dist/node/main.js')
const TASK_BYTES = 10_000_000
const BACK_WITHIN_MS = 15_000
const GIVE_UP_MS = 180_000
const SEEDS = { left: `${RELAY_IP}:${TCP_PORT}`, right: `ws://${RELAY_IP}:${WEB_PORT}` }

const folder = mkdtempSync(join(tmpdir(), 'reach-nat-'))
const networks = new Networks()
const children = []
process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL')
  networks.remove()
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
})
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1))
setTimeout(() => assert.fail('The check did not end in time.'), GIVE_UP_MS).unref()

const home = join(folder, 'admin')
await createTeam('acme', { home })
const invites = {
  relay: await createInvite('relay', { home, relayOnly: true }),
  left: await createInvite('left', { home, bootstrap: SEEDS.left }),
  right: await createInvite('right', { home, bootstrap: SEEDS.right }),
  operator: await createInvite('operator', { home, roles: ['operator'], bootstrap: SEEDS.left })
}

/** Each has a home of its own, as on a machine of its own. */
function start(place, agent, args, stdio) {
  const env = { PATH: process.env.PATH, REACH_HOME: join(folder, agent), REACH_INVITE: invites[agent] }
  const [program, ...rest] = networks.within(place, process.execPath, ...args)
  children.push(spawn(program, rest, { env, stdio }))
  return children.at(-1)
}

async function startRelay() {
  const listen = Object.values(SEEDS).flatMap((address) => ['--listen', address])
  const relay = start('public', 'relay', [REACH, 'up', '--relay', '--json', ...listen], ['ignore', 'pipe', 'inherit'])
  await once(relay.stdout, 'data')
  return relay
}

async function startAgent(side) {
  const child = start(side, side, [join(import.meta.dirname, 'agent.js')], ['ignore', 'inherit', 'inherit', 'ipc'])
  await once(child, 'message')
  return async (action, args) => {
    child.send({ action, args })
    const [{ value, error }] = await once(child, 'message')
    if (error) throw new Error(error)
    return value
  }
}

async function step(what, work) {
  const began = performance.now()
  await work()
  console.log(`ok  ${what} (${((performance.now() - began) / 1000).toFixed(1)} s)`)
}

networks.build()
const [left, right] = await Promise.all([startAgent('left'), startAgent('right')])

async function bothAnswer() {
  const end = performance.now() + BACK_WITHIN_MS
  for (const [caller, agent] of [
    [left, 'right'],
    [right, 'left']
  ]) {
    while (!(await caller('greet', { agent, timeoutMs: 1000 }).catch(() => false))) {
      assert.ok(performance.now() < end, `${agent} is still out of reach`)
      await pause(100)
    }
  }
  assert.ok(performance.now() < end, 'they answered too late')
}

let relay = await startRelay()
await step('both nodes, started while the relay was down, are reached', bothAnswer)

await step('neither can dial the other, and the right one can dial only HTTP', async () => {
  const listenerOf = async (agent, side) => {
    const own = (await agent('addresses')).find((address) => address.startsWith(`/ip4/${privateIp(side)}/`))
    return { host: privateIp(side), port: Number(own.split('/')[4]) }
  }
  const [ofLeft, ofRight] = [await listenerOf(left, 'left'), await listenerOf(right, 'right')]
  assert.equal(await left('canDial', ofLeft), true)
  assert.equal(await left('canDial', ofRight), false)
  assert.equal(await right('canDial', ofLeft), false)
  assert.equal(await right('canDial', { host: RELAY_IP, port: TCP_PORT }), false)
})

await step('a call goes each way', async () => {
  assert.equal(await left('greet', { agent: 'right' }), 'right greets left')
  assert.equal(await right('greet', { agent: 'left' }), 'left greets right')
})

await step('a task of 10 MB goes there and comes back whole', async () => {
  const { sent, returned } = await left('echo', { agent: 'right', bytes: TASK_BYTES })
  assert.equal(returned, sent)
  for (const side of ['left', 'right']) assert.ok(networks.bytesFrom(side) > TASK_BYTES)
})

await step('an operator who can dial only the relay calls both', async () => {
  for (const side of ['left', 'right']) {
    const command = start('public', 'operator', [REACH, 'call', `${side}.greet`], ['ignore', 'pipe', 'inherit'])
    assert.equal(await text(command.stdout), `"${side} greets operator"\n`)
  }
})

// As in a power cut, nobody is told that the connections have gone.
async function cutPower(forMs) {
  networks.nft('public', 'table ip outage { chain out { type filter hook output priority filter; policy drop; }; }')
  relay.kill('SIGKILL')
  await Promise.all([once(relay, 'exit'), pause(forMs)])
  relay = await startRelay()
  networks.nft('public', 'delete table ip outage')
}

for (const seconds of [1, 25]) {
  await cutPower(seconds * 1000)
  await step(`both are reached again after the relay was silent for ${seconds} s`, bothAnswer)
}
process.exit(0)
