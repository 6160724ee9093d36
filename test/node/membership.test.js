import assert from 'node:assert/strict'
import { privateKeyFromRaw } from '@libp2p/crypto/keys'
import { noise } from '@libp2p/noise'
import { tcp } from '@libp2p/tcp'
import { lpStream } from '@libp2p/utils'
import { yamux } from '@libp2p/yamux'
import { multiaddr } from '@multiformats/multiaddr'
import { createLibp2p } from 'libp2p'
import { pack, unpack } from '../../dist/src/protocol/codec.js'
import { WIRE_VERSION } from '../../dist/src/protocol/limits.js'
import { signTeamRecord } from '../../dist/src/trust/team-record.js'
import { RealTeam } from '../helpers/real-team.js'
import { inviteText, member, teamKeyOf } from '../trust/members.js'

/** Noise under our protocol's name. It says `greeting`, if any, and carries on whatever the answer. */
const insistent = (greeting, answers) => (components) => {
  const inner = noise()(components)
  return {
    protocol: '/agent-reach/noise',
    async secureOutbound(raw, options) {
      const secured = await inner.secureOutbound(raw, options)
      if (!greeting) return secured
      const stream = lpStream(secured.connection)
      await stream.write(pack({ version: WIRE_VERSION, ...greeting }))
      answers.push(unpack((await stream.read()).subarray()))
      return { ...secured, connection: stream.unwrap() }
    }
  }
}

describe('only members get in', () => {
  const visitor = member('visitor')
  let team, node, protocols
  before(async () => {
    team = new RealTeam()
    node = await team.create({ invite: inviteText('host') })
    const ours = [`/agent-reach/${node.team.id}/kad/1`, '/agent-reach/link/1', '/agent-reach/catalog/1']
    protocols = ['/ipfs/id/1.0.0', '/ipfs/ping/1.0.0', '/meshsub/1.2.0', ...ours]
  })
  after(() => team.remove())

  /** The protocols that a plain libp2p node with the visitor's key can open. */
  async function reachedWith(encrypter) {
    const plain = await createLibp2p({
      privateKey: privateKeyFromRaw(Buffer.concat([visitor.seed, visitor.key.publicKey])),
      transports: [tcp()],
      connectionEncrypters: [encrypter],
      streamMuxers: [yamux()]
    })
    team.later(() => plain.stop())
    const connection = await plain.dial(multiaddr(node.addresses[0])).catch(() => undefined)
    const reached = []
    for (const protocol of protocols) {
      if (await connection?.newStream(protocol).catch(() => false)) reached.push(protocol)
    }
    return reached
  }

  it('lets a plain libp2p node with a credential reach every protocol', async () => {
    assert.deepEqual(await reachedWith(insistent({ credential: visitor.credential }, [])), protocols)
  })

  it('lets ordinary Noise reach none', async () => assert.deepEqual(await reachedWith(noise()), []))

  it('lets a node that skips the greeting reach none', async () => assert.deepEqual(await reachedWith(insistent()), []))

  for (const [what, credential, refusal] of [
    ['no credential', undefined, 'invalid'],
    ["another team's credential", member('visitor', { team: 'other' }).credential, 'other-team'],
    ['an expired credential', member('visitor', { expiresAt: 1 }).credential, 'expired'],
    ["a copy of another node's credential", member('victim').credential, 'invalid']
  ]) {
    it(`lets a node with ${what} reach none, and tells it only why`, async () => {
      const answers = []
      assert.deepEqual(await reachedWith(insistent({ credential }, answers)), [])
      assert.deepEqual(answers, [{ version: WIRE_VERSION, refusal }])
    })
  }

  it('lets a node with a revoked credential reach none, and tells it only why', async () => {
    const content = { kind: 'revoked-invite', name: visitor.principal.invite, version: 1, body: true }
    const operator = await team.create({ invite: inviteText('ops', { roles: ['operator'] }) })
    const records = [signTeamRecord(teamKeyOf('acme'), content).bytes]
    await operator.call('reach.records.put', { records }, { to: node.id })
    const answers = []
    assert.deepEqual(await reachedWith(insistent({ credential: visitor.credential }, answers)), [])
    assert.deepEqual(answers, [{ version: WIRE_VERSION, refusal: 'revoked' }])
  })

  it('gives a handler the caller that the credential proves', async () => {
    node.provide('whoami', (_claim, { caller: { id, team, agent, roles } }) => ({ id, team, agent, roles }))
    const caller = await team.create({ invite: inviteText('auditor', { roles: ['reader'] }) })
    const proven = await caller.call('whoami', { caller: { agent: 'host', roles: ['operator'] } })
    assert.deepEqual(proven, { id: caller.id, team: node.team.id, agent: 'auditor', roles: ['reader'] })
  })
})
