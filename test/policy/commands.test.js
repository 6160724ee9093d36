import assert from 'node:assert/strict'
import { createNode } from 'agent-reach'
import { createInvite, createTeam } from 'agent-reach/admin'
import { Sandbox } from '../cli/sandbox.js'

const POLICY = `# Money.
rules:
  - name: payments
    allow: pay
    roles: finance
    during: { days: mon-sun, timeZone: Europe/Berlin }
    rateLimit: { calls: 10, per: 1m }
    strip: card
    approval: yes
  - deny: pay
`

describe('reach policy, approvals and audit', () => {
  let sandbox, bank, clerk
  const reach = (...args) => sandbox.runHere(args)
  const json = async (...args) => JSON.parse((await reach(...args, '--json')).stdout)

  before(async () => {
    const { home } = (sandbox = new Sandbox())
    await createTeam('acme', { home })
    bank = await createNode({ name: 'bank', home })
    clerk = await createNode({ invite: await createInvite('clerk', { home, roles: ['finance'] }), home })
    bank.provide('pay', ({ amount }) => ({ amount, card: '4111' }))
    sandbox.write('policy.yaml', `\ufeff${POLICY.replaceAll('\n', '\r\n')}`)
    assert.match((await reach('policy', 'apply', 'policy.yaml')).stdout, /with 2 rules\. Confirmed by 2 of 2 nodes/)
  })

  after(async () => {
    await Promise.all([bank?.close(), clerk?.close()])
    await sandbox.remove()
  })

  it('refuses a mistake with its line, and keeps the old policy', async () => {
    for (const [text, fault] of [
      [POLICY.replace('strip', 'stirp'), /bad\.yaml:8:5: There is no key "stirp".*"strip"/],
      [POLICY.replace('Berlin', 'Berlim'), /bad\.yaml:6:30: .*time zone/],
      [POLICY.replace('roles: finance', 'teams: globex'), /bad\.yaml:5:5: .*neither this team nor a partner/],
      [`${POLICY}  - allow: pay\n`, /bad\.yaml:11:5: Rule 3 never decides/],
      ['', /rules is missing/]
    ]) {
      sandbox.write('bad.yaml', text)
      const { code, stderr } = await reach('policy', 'apply', 'bad.yaml')
      assert.match(stderr, fault)
      assert.equal(code, 2)
    }
    assert.equal((await reach('policy', 'show')).stdout, POLICY)
  })

  it('says which rule decides a call, of the policy in force or of a draft', async () => {
    const allowed = await reach('policy', 'check', 'pay', '--agent', 'clerk')
    assert.match(allowed.stdout, /^Allowed once an operator approves, by rule 1:\n {2}name: payments/)
    assert.equal(allowed.code, 0)
    assert.match((await reach('policy', 'check', 'pay', '--agent', 'a, b')).stderr, /expected a name such as/)
    sandbox.write('draft.yaml', POLICY.replace('mon-sun', 'sat'))
    const draft = ['--file', 'draft.yaml', '--at', '2027-03-06T23:30Z']
    const denied = await reach('policy', 'check', 'pay', '--agent', 'new', '--role', 'finance', ...draft)
    assert.match(denied.stdout, /^Denied by rule 1, outside its times/)
    assert.equal(denied.code, 1)
  })

  it('lists what waits, takes a verdict, and shows it in the audit log', async () => {
    const task = await clerk.send('pay', { amount: 5, note: '\u001b[2J' })
    await task.accepted()
    const { stdout } = await reach('approvals')
    const [, id] = /^(\w{32}) +pay +clerk +bank .*"amount":5,"note":"\\u001b\[2J"/m.exec(stdout) ?? assert.fail(stdout)
    assert.equal((await reach('approve', id, '--reason', 'checked')).stdout, 'Approved pay, from clerk at bank.\n')
    assert.deepEqual(await task.result(), { amount: 5 })
    assert.match((await reach('refuse', id)).stderr, /Nothing waits/)
    assert.deepEqual(
      (await json('audit')).map(({ type, agent }) => [type, agent]),
      [
        ['team.changed', undefined],
        ['approval.asked', 'clerk'],
        ['approval.granted', 'reach-cli']
      ]
    )
  })

  it('warns of a name that nobody provides, which may be misspelt', async () => {
    sandbox.write('typo.yaml', `${POLICY}  - deny: [pya, 'p*', 'ledger.*']\n`)
    const { stderr } = await reach('policy', 'apply', 'typo.yaml')
    assert.deepEqual(stderr.trim().split('\n'), [
      'warning: No running node provides "pya". Did you mean "pay"?',
      'warning: No running node provides "ledger.*".'
    ])
    assert.deepEqual((await json('policy', 'apply', 'policy.yaml')).unprovided, [])
  })
})
