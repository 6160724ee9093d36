import { eventually } from './real-team.js'
import { silence } from './silence.js'

/** A seed and a provider of "work", in a team with no gossip and no catalog. Resolves once the DHT lists the provider. */
export async function startDhtTeam(team) {
  const networks = {}
  const start = (name, { seed, silenced = {} } = {}) => {
    const wrap = silence(Object.assign(silenced, { gossip: true, catalog: true }))
    // The DHT connects nodes as it works, and a connection left by that would hide a wrong address.
    const wrapNetwork = (network) => ({
      ...wrap((networks[name] = network)),
      open: (target, protocol) => wrap(network).open(target, protocol, { fresh: true })
    })
    return team.assemble(name, { seed, wrapNetwork })
  }
  const seed = await start('seed')
  const silenced = {}
  const provider = await start('provider', { seed, silenced })
  const advertise = networks.provider.advertise.bind(networks.provider)
  // Only once, since advertising again would also tell its address again.
  networks.provider.advertise = (key) => advertise(key).then(() => (silenced.dht = true))
  provider.provide('work', () => 'done')
  await eventually(() => silenced.dht)
  await eventually(async () => {
    const hints = []
    await networks.seed.findProviders(`agent-reach/${seed.team.id}/provides/work`, (hint) => hints.push(hint))
    return hints.length > 0
  })
  return { start, seed, provider, networks }
}
