// The same echo between two processes, directly and through a relay in a third.
import assert from 'node:assert/strict'
import { join } from 'node:path'
import { createInvite, createTeam } from '../../../dist/src/admin.js'
import { interleave } from './comparison.js'
import { figure, table, verdict } from './format.js'

const loads = {
  '256 B x 64': { payload: 'text', size: 256, inFlight: 64 },
  '16 KB x 16': { payload: 'text', size: 16_000, inFlight: 16 },
  '900 KB x 4': { payload: 'text', size: 900_000, inFlight: 4 }
}

/** `path` is 'direct' or 'relayed', and `module` has the two ends. */
export async function pairOf(lab, path, module = 'reach-relayed.js') {
  const home = join(lab.dir, path)
  await createTeam(path, { home })
  async function start(action, name, settings, terms) {
    const agent = await lab.agent('reach', [], settings.isRelay ? 'reach-relayed.js' : module)
    const own = {
      invite: await createInvite(name, { home, ...terms }),
      dir: join(home, name),
      home: join(home, 'none')
    }
    return { agent, answer: await agent.ask(action, { ...own, ...settings }) }
  }
  const isHidden = path === 'relayed'
  const relay = isHidden ? await start('serve', 'relay', { isRelay: true }, { relayOnly: true }) : undefined
  const server = await start('serve', 'server', { isHidden, bootstrap: relay?.answer })
  const client = await start('connect', 'client', { isHidden, bootstrap: (relay ?? server).answer })
  return { system: path, relay: relay?.agent, client: client.agent, operations: client.answer.operations }
}

/** Had the two found a direct path, the figures would compare it with itself. */
export async function checkWasRelayed({ relay, client }) {
  const probe = () => client.ask('drive', { ...loads['256 B x 64'], operation: 'probe', calls: 1 })
  await probe()
  await relay.stop()
  await assert.rejects(probe(), Error, 'The relayed pair still answers with its relay gone.')
}

export const relay = {
  async measure(lab, options) {
    const pairs = [await pairOf(lab, 'direct'), await pairOf(lab, 'relayed')]
    const results = {}
    for (const [name, load] of Object.entries(loads)) {
      const { direct, relayed } = await interleave(pairs, load, options)
      const share = relayed.perSecond / direct.perSecond
      results[name] = { direct, relayed, share, must: { text: 'a third', met: share >= 1 / 3 } }
    }
    await checkWasRelayed(pairs[1])
    return results
  },

  render: (results) =>
    table(
      ['calls', 'direct, per s', 'relayed, per s', 'relayed / direct', 'must reach'],
      Object.entries(results).map(([name, { direct, relayed, share, must }]) => [
        name,
        ...[direct.perSecond, relayed.perSecond, share].map(figure),
        verdict(must)
      ])
    )
}
