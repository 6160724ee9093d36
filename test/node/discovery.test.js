import assert from 'node:assert/strict'
import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { eventually, finds, portOf, RealTeam } from '../helpers/real-team.js'
import { silence } from '../helpers/silence.js'
import { inviteText } from '../trust/members.js'

describe('discovery, on real libp2p', () => {
  let team
  beforeEach(() => (team = new RealTeam()))
  afterEach(() => team.remove())

  const elsewhere = (name, options) =>
    team.create({ invite: inviteText(name), home: join(team.folder, name), ...options })

  it('joins through host:port, a name, and the seeds in an invite, and sees a leaver go', async () => {
    const seed = await elsewhere('seed')
    seed.provide('work', () => 'done')
    const port = portOf(seed)
    const joiners = await Promise.all([
      elsewhere('numeric', { bootstrap: `127.0.0.1:${port}` }),
      elsewhere('named', { bootstrap: `localhost:${port}` }),
      elsewhere('resolved', { bootstrap: `/dns4/localhost/tcp/${port}` }),
      elsewhere('invited', { invite: inviteText('invited', { bootstrap: [`/ip4/127.0.0.1/tcp/${port}`] }) })
    ])
    for (const node of joiners) assert.equal(await node.call('work', null, { waitForProvider: true }), 'done')
    await seed.close()
    for (const node of joiners) await eventually(async () => !(await finds(node, 'work')))
  })

  it('joins thirty nodes that start at once behind one address, and gossips to them all', async function () {
    this.timeout(90_000)
    const silenced = {}
    const wrapNetwork = silence(silenced)
    const seed = await team.assemble('seed', { wrapNetwork })
    const nodes = await Promise.all(Array.from({ length: 30 }, (_, n) => team.assemble(`n${n}`, { seed, wrapNetwork })))
    const allFind = async (name) =>
      (await Promise.all([seed, ...nodes].map((node) => finds(node, name)))).every(Boolean)
    seed.provide('joined', () => {})
    await eventually(() => allFind('joined'))

    silenced.catalog = true
    // Gossip promises nothing of one message, least of all while its mesh is forming.
    const news = nodes[0].provide('news', () => {})
    const repeating = setInterval(() => news.update({ description: `at ${performance.now()}` }), 1000)
    team.later(() => clearInterval(repeating))
    await eventually(() => allFind('news'))
  })

  it('refuses to start a copy whose seed is the node that it was copied from', async () => {
    await (await team.assemble('elder')).close()
    cpSync(join(team.folder, 'elder'), join(team.folder, 'copy'), { recursive: true })
    const elder = await team.assemble('elder')
    await assert.rejects(team.assemble('copy', { seed: elder }), { code: 'DUPLICATE_IDENTITY' })
  })

  it('stops a node that was started from a copy of a live one, loudly', async () => {
    const seed = await team.assemble('seed')
    await (await team.assemble('elder')).close()
    cpSync(join(team.folder, 'elder'), join(team.folder, 'copy'), { recursive: true })
    const elder = await team.assemble('elder', { seed })
    elder.provide('work', () => 'elder')
    await eventually(() => finds(seed, 'work'))
    const problems = []
    await team.assemble('copy', { seed, onProblem: (error) => problems.push(error) }).catch(() => {})
    await eventually(() =>
      problems.some(({ code, message }) => code === 'DUPLICATE_IDENTITY' && /this one/.test(message))
    )
    assert.equal(await seed.call('work', null, { waitForProvider: true }), 'elder')
  })
})
