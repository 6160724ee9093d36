import assert from 'node:assert/strict'
import { once } from 'node:events'
import { connect } from 'node:net'
import { z } from 'zod'
import { administer, createInvite, rotateKey } from 'agent-reach/admin'
import { eventually, LOOPBACK, portOf } from '../../test/helpers/real-team.js'
import { all, forgone, held, inTurn, KiB, plateau, refused, times } from './parts.js'

const NOTE = { kind: 'note', schema: z.string() }

/** Resolves once the caller has reached the last of them. */
function provideMany({ provider, caller }, count, options) {
  times(count, (index) => provider.provide(`many${index}`, options, () => {}))
  return caller.call(`many${count - 1}`, '', { waitForProvider: true })
}

function signNotes({ team }, count, length) {
  return administer({ home: team.home }, (admin) =>
    inTurn(count, (index) => admin.set(NOTE, String(index), 'n'.repeat(length)))
  )
}

export const teamTrials = {
  // The provider has one already.
  capabilities: refused([1000, 10_000], 'TOO_LARGE', /1000 capabilities/, (size, nodes) =>
    provideMany(nodes, size - 1, {})
  ),
  'descriptions of one node, in KiB': refused([184, 2048], 'TOO_LARGE', /192 KiB/, (size, nodes) =>
    provideMany(nodes, size / 4, { description: 'd'.repeat(4 * KiB) })
  ),
  'a description': refused([4096, 1e7], 'INVALID_OPTION', /description.*4096/, (size, nodes) =>
    provideMany(nodes, 1, { description: 'd'.repeat(size) })
  ),
  "a capability's name": refused([128, 1e7], 'INVALID_OPTION', /128/, (size, { provider, caller }) => {
    provider.provide('n'.repeat(size), () => {})
    return caller.call('n'.repeat(size), 0, { waitForProvider: true })
  }),
  "an agent's name": refused([64, 1e7], 'INVALID_OPTION', /64/, async (size, { team }) =>
    (await team.create({ name: 'n'.repeat(size) })).call('echo', 0, { waitForProvider: true })
  ),
  aliases: refused([16, 10_000], 'INVALID_OPTION', /aliases.*16/, (size, nodes) =>
    provideMany(nodes, 1, { aliases: times(size, (index) => `alias${index}`) })
  ),
  'a schema, in KiB': refused([1023, 65_536], 'TOO_LARGE', /1 MiB/, async (size, nodes) => {
    await provideMany(nodes, 1, { input: { type: 'string', description: 'd'.repeat(size * KiB) } })
    await eventually(async () => (await nodes.caller.find('many0'))[0]?.input?.description.length === size * KiB)
  }),
  'a query': refused([4096, 1e7], 'TOO_LARGE', /4096 characters/, (size, { caller }) =>
    caller.find(''.padEnd(size, 'echo '))
  ),
  'an intent': refused([4096, 1e7], 'INVALID_OPTION', /intent.*4096/, (size, { caller }) =>
    caller.call({ intent: ''.padEnd(size, 'echo ').replace(/.$/, ' ') })
  ),
  'open intents': refused([10_000, 50_000], 'BUSY', /10000 open intents/, (size, { caller }) =>
    all(size, () => caller.call({ intent: 'echo' }))
  ),
  'embeddings, in MiB': forgone([250, 500], async (size, { team }) => {
    const [near, far] = [1, -1].map((value) => new Float32Array(16 * KiB).fill(value))
    const embed = (texts) => texts.map((text) => (/skill|unheard/.test(text) ? near : far))
    const names = times(size * 16, (index) => `skill${index}`)
    await inTurn(names.length / 1000, async (round) => {
      const node = await team.create({ name: 'many' })
      for (const name of names.slice(1000 * round, 1000 * (round + 1))) node.provide(name, () => {})
    })
    const seeker = await team.create({ name: 'seeker', embed })
    await eventually(async () => (await seeker.find()).length > names.length)
    assert.equal((await seeker.find('echo'))[0].name, 'echo')
    return (await seeker.find('unheard')).length > 0
  }),
  'addresses to listen at': refused([16, 1000], 'INVALID_OPTION', /listen.*16/, (size, { team }) =>
    team.create({ name: 'many', listen: times(size, () => LOOPBACK) })
  ),
  'names in an invite': refused([32, 10_000], 'INVALID_OPTION', /provide.*32/, async (size, { team }) => {
    const names = times(size, (index) => `name${index}`)
    const invite = await createInvite('limited', { home: team.home, provide: names, call: names.with(0, 'echo') })
    await (await team.create({ invite })).call('echo', 0, { waitForProvider: true })
  }),
  'instances of an invite for 4': refused(
    [4, 16],
    'TOO_MANY_INSTANCES',
    /instances/,
    async (size, { team, caller }) => {
      const invite = await createInvite('replica', { home: team.home, instances: 4 })
      await inTurn(size, async (index) => {
        const replica = await team.create({ invite })
        replica.provide(`replica${index}`, () => {})
        await caller.call(`replica${index}`, 0, { waitForProvider: true })
      })
    }
  ),
  'connections that say nothing': held([500, 4000], 512, async (size, { team, provider }) => {
    const open = new Set()
    await inTurn(size, () => {
      const socket = connect(portOf(provider), '127.0.0.1').resume()
      open.add(socket.on('error', () => {}).on('close', () => open.delete(socket)))
      return once(socket, 'connect').catch(() => {})
    })
    const reached = await plateau(() => open.size)
    await (await team.create({ name: 'newcomer' })).call('echo', 0, { waitForProvider: true })
    return reached
  }),
  'a team record, in KiB': refused([767, 65_536], 'TOO_LARGE', /768 KiB/, (size, nodes) =>
    signNotes(nodes, 1, size * KiB)
  ),
  'all team records, in MiB': refused([63, 256], 'DENIED', /64 MiB/, (size, nodes) =>
    signNotes(nodes, 2 * size, 512 * KiB)
  ),
  "rotations of the team's key": refused([64, 200], 'TOO_LARGE', /64 times/, async (size, { team }) => {
    await inTurn(size, () => rotateKey({ home: team.home }))
    await (await team.create({ name: 'newcomer' })).call('echo', 0, { waitForProvider: true })
  })
}
