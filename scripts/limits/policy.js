import assert from 'node:assert/strict'
import { applyPolicy, createInvite, OPERATOR_ROLE } from 'agent-reach/admin'
import { all, forgone, held, inTurn, KiB, plateau, refused, step, times } from './parts.js'

/** Gives a function that calls an operator's action at the provider. */
async function operatorOf({ team, provider }, agent = 'operator') {
  const node = await team.create({ invite: await createInvite(agent, { home: team.home, roles: [OPERATOR_ROLE] }) })
  return (action, input) => node.call(action, input, { to: provider.id, waitForProvider: true })
}

/** The policy's last rule must come into force. */
async function enforce({ team, provider, caller }, rules, source) {
  provider.provide('barred', () => {})
  await applyPolicy({ rules }, { home: team.home, source })
  await assert.rejects(caller.call('barred', 0, { waitForProvider: true }), { code: 'DENIED' })
}

/** All but one of `size` calls wait for approval. The last has no time to wait out a `BUSY`. */
const awaitingApproval = (agents) => async (size, nodes) => {
  const { team, provider } = nodes
  provider.provide('pay', { approval: true, concurrency: 10_000 }, () => {})
  const ask = await operatorOf(nodes)
  // A caller that has been told `BUSY` does not ask again so soon, so the last is another instance.
  const [last, ...payers] = await all(1 + agents, (index) => team.create({ name: `payer${index % agents}` }))
  await last.call('echo', 0, { waitForProvider: true })
  times(size - 1, (index) => payers[index % agents].call('pay', index, { waitForProvider: true }))
  const waiting = await plateau(async () => (await ask('reach.approvals.list')).approvals.length)
  assert.equal(waiting, Math.min(size - 1, 256 * agents, 1024))
  await step(() =>
    last
      .call('pay', 'last', { timeoutMs: 900 })
      .catch((error) => /waiting for an operator's approval/.test(error.message) || Promise.reject(error))
  )
}

export const policyTrials = {
  'policy: rules': refused([2000, 100_000], 'INVALID_OPTION', /2000 rules/, (size, nodes) =>
    enforce(nodes, times(size, (index) => ({ deny: `name${index}` })).with(-1, { deny: 'barred' }))
  ),
  'policy: names in a list': refused([64, 100_000], 'INVALID_OPTION', /deny.*64/, (size, nodes) =>
    enforce(nodes, [{ deny: times(size, (index) => `name${index}`).with(-1, 'barred') }])
  ),
  'policy: with its text, in KiB': refused([767, 65_536], 'TOO_LARGE', /768 KiB/, (size, nodes) =>
    enforce(nodes, [{ deny: 'barred' }], '#'.repeat(size * KiB))
  ),
  'policy: approvals for one agent': refused([256, 1024], 'BUSY', /256 from one agent/, awaitingApproval(1)),
  'policy: approvals in all': refused([1024, 2048], 'BUSY', /1024 in all/, awaitingApproval(8)),
  "policy: operators' audit entries": forgone([9900, 20_000], async (size, nodes) => {
    const [first, other] = [await operatorOf(nodes, 'first'), await operatorOf(nodes, 'other')]
    await first('reach.resume', {})
    await inTurn(size / 100, () => all(100, () => other('reach.resume', {})))
    // Entries are dropped as the log is synced, within a second.
    return (await plateau(async () => 1 + (await other('reach.audit', { agent: 'first' })).entries.length)) > 1
  }),
  // Past the first 100 come 6 a minute, and 9 counts.
  'policy: audit entries of one source': held([100, 10_000], 100 + 15, async (size, nodes) => {
    nodes.provider.provide('barred', { callers: { agents: 'nobody' } }, () => {})
    const call = () => nodes.caller.call('barred', 0, { waitForProvider: true })
    await all(size, () => assert.rejects(call, { code: 'DENIED' }))
    const ask = await operatorOf(nodes)
    return (await ask('reach.audit', { kind: 'refusal', agent: 'caller', limit: 10_000 })).entries.length
  })
}
