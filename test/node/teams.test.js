import assert from 'node:assert/strict'
import { existsSync, fstatSync, readdirSync, statSync } from 'node:fs'
import { open, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { createInvite, createTeam, inspectInvite } from 'agent-reach/admin'
import { eventually, portOf, RealTeam } from '../helpers/real-team.js'
import { inviteText } from '../trust/members.js'

describe('teams and homes', () => {
  let team, home
  beforeEach(() => ({ home } = team = new RealTeam()))
  afterEach(() => team.remove())

  it('lets two scripts that start at once share a personal team, and leaves nothing to keep them alive', async () => {
    const script = join(import.meta.dirname, 'script.js')
    const port = await team.silentPort()
    const outputs = await Promise.all([team.run(script, 'ada', 'bo', port), team.run(script, 'bo', 'ada')])
    assert.deepEqual(outputs, ['bo greets ada', 'ada greets bo'])
    assert.deepEqual(readdirSync(join(home, 'teams')), ['personal.json'])
  })

  it('joins with the invite in REACH_INVITE_FILE, and never falls back to a team of its own', async () => {
    await createTeam('acme', { home })
    const elsewhere = { name: 'ada', home: join(team.folder, 'elsewhere') }
    const file = (process.env.REACH_INVITE_FILE = join(team.folder, 'ada.invite'))
    try {
      await assert.rejects(team.create(elsewhere), { code: 'INVALID_INVITE', message: /REACH_INVITE_FILE: ENOENT/ })
      await writeFile(file, `${await createInvite('ada', { home })}\n`)
      assert.equal((await team.create(elsewhere)).team.name, 'acme')
      process.env.REACH_INVITE = ''
      await assert.rejects(team.create(elsewhere), { code: 'INVALID_INVITE', message: /both set/ })
    } finally {
      delete process.env.REACH_INVITE_FILE
      delete process.env.REACH_INVITE
    }
  })

  it('makes a new team the current one, keeps the older, and never replaces a key', async () => {
    const personal = await team.create({ name: 'ada' })
    const { id } = await createTeam('acme', { home })
    assert.deepEqual((await team.create({ name: 'ada' })).team, { id, name: 'acme' })
    assert.deepEqual((await team.create({ name: 'ada', team: 'personal' })).team, personal.team)
    await assert.rejects(createTeam('acme', { home }), { code: 'INVALID_OPTION', message: /exists already/ })
    assert.equal(inspectInvite(await createInvite('bo', { home })).team.id, id)
    await assert.rejects(team.create({ name: 'ada', team: 'acne' }), {
      message: /only acme, personal.*reach init acne/
    })
  })

  it("syncs the name of a team's key, so that a power cut cannot take it back", async () => {
    const handle = await open(team.folder)
    const prototype = Object.getPrototypeOf(handle)
    await handle.close()
    const { sync } = prototype
    const synced = []
    prototype.sync = function () {
      synced.push(fstatSync(this.fd).ino)
      return sync.call(this)
    }
    const { file } = await createTeam('acme', { home }).finally(() => (prototype.sync = sync))
    assert.deepEqual(synced.slice(0, 2), [statSync(file).ino, statSync(join(home, 'teams')).ino])
  })

  it('gives each instance a numbered folder, whose identity the next to open it gets back', async () => {
    const first = await team.create({ name: 'ada' })
    const second = await team.create({ name: 'ada' })
    assert.notEqual(first.id, second.id)
    await first.close()
    assert.equal((await team.create({ name: 'ada' })).id, first.id)
    assert.deepEqual(readdirSync(join(home, 'nodes', first.team.id, 'ada')).toSorted(), ['1', '2'])
  })

  it('keeps its folders and its own files private', async function () {
    if (process.platform === 'win32') this.skip()
    await createTeam('acme', { home })
    await team.create({ name: 'ada' })
    // LevelDB makes its own files, inside a private folder.
    const paths = ['', ...readdirSync(home, { recursive: true })].filter((path) => !path.includes('store/'))
    assert.ok(paths.length > 8)
    for (const path of paths) assert.equal(statSync(join(home, path)).mode & 0o077, 0, path)
  })

  it('takes an invite pasted with whitespace, and with a `dir` needs no home', async () => {
    const invite = `  ${inviteText('ada').replaceAll(/.{60}/g, '$&\r\n ')}\n`
    const node = await team.create({ invite, dir: join(team.folder, 'data') })
    assert.deepEqual([node.name, node.team.name, existsSync(home)], ['ada', 'acme', false])
  })

  for (const [what, options, code, message] of [
    ['an empty invite', { name: 'ada', invite: ' ' }, 'INVALID_INVITE', /is empty.*reach invite/],
    ['the path of an invite', { invite: './ada.invite' }, 'INVALID_INVITE', /text itself/],
    ['part of an invite', { invite: inviteText('ada').slice(0, -9) }, 'INVALID_INVITE', /cut short/],
    ['an expired invite', { invite: inviteText('ada', { expiresAt: 0 }) }, 'INVALID_INVITE', /expired at 1970/],
    ["another agent's invite", { name: 'bo', invite: inviteText('ada') }, 'INVALID_INVITE', /"ada", not "bo"/],
    ["another team's invite", { team: 'other', invite: inviteText('ada') }, 'WRONG_TEAM', /"acme", not "other"/]
  ]) {
    it(`refuses ${what}, and writes nothing`, async () => {
      await assert.rejects(team.create(options), { code, message })
      assert.ok(!existsSync(home))
    })
  }

  it('refuses a bootstrap peer of another team, and says which team the node is in', async () => {
    const stranger = await team.create({ invite: inviteText('stranger') })
    const local = await team.create({ name: 'local' })
    await assert.rejects(team.create({ name: 'ada', bootstrap: stranger.addresses }), {
      code: 'WRONG_TEAM',
      message: /belongs to another team. Join with an invite.*"personal"/
    })
    await team.create({ name: 'ada' })
    assert.deepEqual(readdirSync(join(home, 'nodes', local.team.id, 'ada')), ['1'])
  })

  it('warns when another team appears at a bootstrap address later', async () => {
    const seed = await team.assemble('seed')
    const listen = `127.0.0.1:${portOf(seed)}`
    const problems = []
    await team.assemble('ada', { seed, onProblem: ({ code }) => problems.push(code) })
    await seed.close()
    await team.create({ name: 'stranger', listen })
    await eventually(() => problems.includes('WRONG_TEAM'))
  })
})
