import assert from 'node:assert/strict'
import { createInvite, createTeam } from 'agent-reach/admin'
import stringWidth from 'string-width'
import { createProgram } from '../../dist/node/program.js'
import { eventually, portOf, RealTeam } from '../helpers/real-team.js'
import { Sandbox } from './sandbox.js'

const DAY = 86_400_000

describe('reach doctor and reach peers', () => {
  let sandbox, team, home
  beforeEach(() => {
    sandbox = new Sandbox()
    team = new RealTeam()
    home = team.home = sandbox.home
  })
  afterEach(async () => {
    await team.remove()
    await sandbox.remove()
  })

  /** The exit code, and a line for each finding. */
  async function doctor(args = [], env = {}) {
    const { code, stdout } = await sandbox.runHere(['doctor', ...args, '--json'], { env })
    const lines = JSON.parse(stdout).findings.map(({ status, check, message }) => `${status} ${check} ${message}`)
    return `exit ${code}\n${lines.join('\n')}`
  }

  async function closedPort() {
    const node = await team.create({ name: 'gone' })
    const port = portOf(node)
    await node.close()
    return `127.0.0.1:${port}`
  }

  it('says why a call would fail, and runs nothing', async () => {
    const node = await team.create({ name: 'billing' })
    let runs = 0
    const handle = node.provide('invoice.verify', { input: { type: 'object', required: ['id'] } }, () => runs++)
    const well = await doctor(['invoice.verify', '{"id": 7}'])
    assert.match(well, /^exit 0\n[^]*ok call .* the input fits/)
    assert.doesNotMatch(well, /^(warn|fail)/m)
    assert.match(await doctor(['invoice.verify', '{}']), /^exit 1[^]*fail call "billing".* input.id: is required/)
    assert.match(await doctor(['invoice.verfy']), /^exit 1[^]*fail call .*nearest names are "invoice.verify"/)
    handle.setReady(false, 'the model is loading')
    await node.find()
    assert.match(await doctor(['invoice.verify']), /^exit 1[^]*fail call .*the model is loading/)
    assert.equal(runs, 0)
  })

  it('says which provider is busy, and tells once of the restarts that each command adds to a task', async () => {
    const node = await team.create({ name: 'billing' })
    const { promise: freed, resolve: free } = Promise.withResolvers()
    node.provide('slow', { concurrency: 1 }, () => freed)
    const id = (await sandbox.runHere(['send', 'slow'])).stdout.trim()
    await (await node.send('slow')).accepted()
    for (let run = 0; run < 3; run++) await sandbox.runHere(['task', id])
    assert.match(await doctor(['slow']), /fail call A call would wait for a provider\. "billing" .* slots/)
    assert.match((await sandbox.runHere(['trace', id])).stdout, /\(the same after \d more restarts?\)[^]*\nRunning at/)
    free()
  })

  it('finds a wrong team, by its seed or by the nodes on this machine', async () => {
    const node = await team.create({ name: 'billing' })
    await createTeam('acme', { home })
    assert.match(await doctor(), /^exit 1[^]*fail team .*1 node of the team personal runs .*--team personal/)
    assert.match(await doctor(['--bootstrap', node.addresses[0]]), /^exit 1[^]*fail team .*belongs to another team/)
  })

  it('tries each seed, and fails only if none answers', async () => {
    const closed = await closedPort()
    assert.match(await doctor(['--bootstrap', closed]), new RegExp(`^exit 1[^]*fail seeds ${closed} has no node`))
    const seed = await team.create({ name: 'seed' })
    const withBoth = await doctor(['--bootstrap', closed, '--bootstrap', seed.addresses[0]])
    assert.match(withBoth, /^exit 0[^]*warn seeds .*\nok seeds .* answers, as "seed"/)
  })

  it('finds an advertised address that cannot be dialled, from here or from another node', async () => {
    const announce = await closedPort()
    await team.create({ name: 'seed' })
    await team.create({ name: 'hidden', announce })
    const finding = new RegExp(`^exit 1[^]*fail peers "hidden" .* advertises ${announce}, which has no node listening`)
    assert.match(await doctor(['--from', 'seed']), finding)
    assert.match(await doctor(), finding)
  })

  it("warns of an invite near expiry, its own or a peer's, and fails for faulty settings", async () => {
    await team.create({ invite: await createInvite('billing', { home, expiresInMs: 3 * DAY }) })
    const own = await createInvite('desk', { home, expiresInMs: 5 * DAY })
    assert.match(await doctor([], { REACH_INVITE: own }), /^exit 0[^]*"desk" expires in 5d[^]*"billing" expires in 3d/)
    const expired = await createInvite('desk', { home, expiresInMs: 1 })
    await eventually(async () => /^exit 1\nfail invite .*expired at/.test(await doctor([], { REACH_INVITE: expired })))
    assert.match(await doctor([], { REACH_GRACE: 'soon' }), /^exit 1\nfail settings REACH_GRACE/)
  })

  it('says once that the invite of the node beside it is near expiry, and that it has no place left', async () => {
    const invite = await createInvite('billing', { home, expiresInMs: 3 * DAY })
    const node = await team.create({ invite })
    assert.equal((await doctor([], { REACH_INVITE: invite })).match(/expires in 3d/g).length, 1)
    await node.close()
    const single = await createInvite('solo', { home, instances: 1 })
    await team.create({ invite: single })
    assert.match(await doctor([], { REACH_INVITE: single }), /fail team .* has all the instances that it may/)
  })

  it('finds stopped nodes with unfinished tasks', async () => {
    const [desk, worker] = [await team.create({ name: 'desk' }), await team.create({ name: 'worker' })]
    await new Promise((started) => {
      worker.provide('slow', { concurrency: 1, idempotent: true }, () => new Promise(() => started()))
      void desk.send('slow')
    })
    await eventually(async () => (await desk.tasks())[0].state === 'running')
    assert.doesNotMatch(await doctor(), /warn tasks/)
    await worker.close({ graceMs: 0 })
    await desk.close({ graceMs: 0 })
    assert.match(await doctor(), /warn tasks A node of "desk" has stopped with unfinished tasks that it sent/)
  })

  it('finds tasks that wait for a provider which was killed', async () => {
    // It ends when its sidecar does.
    const command = [process.execPath, '-e', 'process.stdin.resume()']
    sandbox.write('w.json', JSON.stringify({ capabilities: { slow: { command, format: 'messages', concurrency: 1 } } }))
    const worker = sandbox.start(['up', '--name', 'worker', '--config', 'w.json'])
    await worker.shows('stdout', /^address/m)
    const desk = await team.create({ name: 'desk' })
    // One runs, and the other waits in the provider's folder.
    for (const input of [1, 2]) await (await desk.send('slow', input)).accepted()
    worker.child.kill('SIGKILL')
    await worker.ended
    await eventually(async () => /worker +lost/.test((await sandbox.runHere(['peers'])).stdout))
    const findings = await doctor()
    assert.match(findings, /warn tasks A node of "worker" has stopped with unfinished tasks that it received/)
    assert.match(findings, /warn tasks "worker" .* has stopped with 2 unfinished tasks from "desk"/)
    assert.match(findings, /warn peers "worker" .* went with no goodbye/)
  })

  it('lists peers in aligned columns, and with nothing else when piped', async () => {
    const [wide, plain] = [await team.create({ name: '账单代理' }), await team.create({ name: 'desk' })]
    void plain.drain()
    await plain.find()
    const { code, stdout, stderr } = await sandbox.runHere(['peers'])
    assert.deepEqual([code, stderr], [0, ''])
    assert.match(stdout, new RegExp(`desk +draining .*\n账单代理 +up +0 +127.0.0.1:${portOf(wide)} +${wide.id}\n$`))
    const columns = stdout
      .trimEnd()
      .split('\n')
      .map((line) => stringWidth(line.split(/PEER ID|12D3/)[0]))
    assert.equal(new Set(columns).size, 1)
    const listed = JSON.parse((await sandbox.runHere(['peers', 'desk', '--json', '--from', wide.id])).stdout)
    assert.deepEqual(
      listed.map(({ id, addresses }) => [id, addresses]),
      [[plain.id, plain.addresses]]
    )
  })

  it("keeps a peer's escapes off the terminal, and gives JSON for --json, in every command that only looks", async () => {
    const evil = 'x\u001b]0;owned\u0007\u009b2J\u202e\r'
    const node = await team.create({ name: 'odd', tags: { [evil]: evil } })
    node.provide('fail', { description: evil }, () => Promise.reject(new Error(evil)))
    node.provide(
      'echo',
      { description: evil, input: { enum: [evil] } },
      async (_input, ctx) => (await ctx.progress(evil), evil)
    )
    node.provide('idle', () => {}).setReady(false, evil)
    await assert.rejects((await node.send('fail', evil, { attempts: 1 })).result())

    const leavesOf = (command, path) =>
      command.commands.length > 0
        ? command.commands.flatMap((inner) => leavesOf(inner, [...path, inner.name()]))
        : command.registeredArguments.some(({ required }) => required)
          ? []
          : [path]
    // Those that need no argument, less those that run until stopped or that change the team.
    const bare = leavesOf(
      createProgram(() => {}),
      []
    ).filter(([name]) => !['up', 'mcp', 'dashboard', 'demo', 'sim', 'key'].includes(name))
    const quoted = JSON.stringify(evil)
    const given = [
      ['call', 'echo', quoted],
      ['call', 'fail', '--attempts', '1'],
      ['doctor', 'idle'],
      ['doctor', 'echo', '1'],
      [evil]
    ]
    for (const args of [...bare, ...given]) {
      for (const asJson of [false, true]) {
        const { code, stdout, stderr } = await sandbox.runHere(asJson ? [...args, '--json'] : args)
        assert.doesNotMatch(stdout + stderr, /[^\n\P{Cc}]|\u202e/u, args.join(' '))
        if (!asJson) continue
        if (stdout !== '') JSON.parse(stdout)
        else assert.ok(code !== 0 && JSON.parse(stderr.trimEnd().split('\n').at(-1)).error.code, args.join(' '))
      }
    }
    assert.equal(JSON.parse((await sandbox.runHere(['call', 'echo', quoted])).stdout), evil)
  })
})
