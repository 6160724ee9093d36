import { checkNetworkOptions } from '../arguments.ts'
import type { NetworkOptions, TestNetwork } from '../interface.ts'
import { createNetworkOn } from '../network.ts'

/** Real libp2p nodes with LevelDB on loopback, in a temporary folder and a team of their own. */
export async function createTestNetwork(options?: NetworkOptions): Promise<TestNetwork> {
  const { seed } = checkNetworkOptions('createTestNetwork', options)
  // Simulations need neither libp2p nor LevelDB, which are slow to load.
  const { createRealBackend } = await import('./backend.ts')
  return createNetworkOn(await createRealBackend(seed), options)
}
