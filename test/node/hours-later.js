/** Moves this process's date past libp2p's expiries, of addresses and of peers, and then uses the DHT. */
import { startDhtTeam } from '../helpers/dht-team.js'
import { RealTeam } from '../helpers/real-team.js'

const team = new RealTeam()
try {
  const { start, seed, provider, networks } = await startDhtTeam(team)
  const realNow = Date.now
  Date.now = () => realNow() + 7 * 60 * 60 * 1000
  const caller = await start('caller', { seed })
  const result = await caller.call('work', null, { waitForProvider: 15_000 })
  const [address] = await networks.caller.findPeer(provider.id)
  console.log(result, provider.addresses[0].startsWith(address))
} finally {
  await team.remove()
}
