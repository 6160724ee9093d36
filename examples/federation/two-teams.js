// Two teams in one process, each with a home of its own. Acme shares three capabilities with Globex, and then the
// network between them fails.
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createNode } from 'agent-reach'
import { addPartner, createCard, createTeam, grant, withdraw } from 'agent-reach/admin'

/** Stands for the network between the teams: a port that forwards to a node, and can be cut. */
async function openCable() {
  const sockets = new Set()
  const server = createServer((near) => {
    if (!cable.to) return near.destroy()
    const far = connect(cable.to, '127.0.0.1')
    for (const socket of [near, far])
      sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)))
    near.pipe(far).pipe(near)
  })
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  const cable = {
    address: `127.0.0.1:${server.address().port}`,
    to: undefined,
    cut() {
      cable.to = undefined
      for (const socket of sockets) socket.destroy()
    }
  }
  return cable
}

async function freePort() {
  const server = createServer()
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

const folder = mkdtempSync(join(tmpdir(), 'reach-two-teams-'))
const acme = { home: join(folder, 'acme') }
const globex = { home: join(folder, 'globex') }
await createTeam('acme', acme)
await createTeam('globex', globex)

const [cable, port] = [await openCable(), await freePort()]
cable.to = port
const billing = await createNode({ ...acme, name: 'billing', listen: `127.0.0.1:${port}`, announce: cable.address })
billing.provide('invoice.verify', (id, ctx) => `invoice ${id} is sound, ${ctx.caller.agent}`)
billing.provide('invoice.pay', (id) => `invoice ${id} is paid`)
billing.provide('rate.get', () => 1.08)
billing.provide('payroll.run', () => 'for Acme alone')

// Each team adds the other's card. Loopback is dialled only if it is accepted.
await addPartner('globex', await createCard(globex), acme)
await addPartner('acme', await createCard({ ...acme, addresses: cable.address }), { ...globex, allow: ['127.0.0.1'] })
await grant('globex', { capabilities: ['invoice.verify', 'invoice.pay', 'rate.get'] }, acme)

const shop = await createNode({ ...globex, name: 'shop' })
const call = (name, input) => shop.call(name, input).catch(({ code }) => code)
console.log('found:', (await shop.find()).map(({ name }) => name).join(', '))
console.log('granted:', await call('acme/invoice.verify', 7))
console.log('not granted:', await call('acme/payroll.run'))

const noticed = new Promise((resolve) => shop.observe(({ type }) => type === 'link.down' && resolve()))
cable.cut()
await noticed
console.log('cut apart:', await call('acme/rate.get'))
const task = await shop.send('acme/invoice.pay', 7)
cable.to = port
console.log('joined again:', await task.result())

await withdraw('globex', { capabilities: ['rate.get'] }, acme)
console.log('withdrawn:', await call('acme/rate.get'))

await Promise.all([shop.close(), billing.close()])
rmSync(folder, { recursive: true })
