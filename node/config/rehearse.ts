import { pathText, type Path } from '../common/shapes.ts'
import { messageOf } from '../failure.ts'
import { FaultsError } from './check.ts'
import type { Config } from './load.ts'

/** Offers the capabilities on a simulated node, which judges their schemas and names as a real one would. */
export async function rehearse({ settings, placeOf }: Config): Promise<void> {
  const { capabilities = {}, subscriptions = [] } = settings
  if (Object.keys(capabilities).length + subscriptions.length === 0) return
  const faults: string[] = []
  const attempt = (path: Path, action: () => unknown) => {
    try {
      action()
    } catch (error) {
      faults.push(`${placeOf(path)}: ${pathText(path)}: ${messageOf(error)}`)
    }
  }
  const simulation = await (await import('agent-reach/testing')).createSimulation()
  try {
    await simulation.add('rehearsal', (node) => {
      for (const [name, { options }] of Object.entries(capabilities)) {
        attempt(['capabilities', name], () => node.provide(name, options, () => {}))
      }
      subscriptions.forEach(({ event, group, schema }, index) => {
        attempt(['subscriptions', index], () => node.subscribe(event, { group, schema }, () => {}))
      })
    })
  } finally {
    await simulation.close()
  }
  if (faults.length > 0) throw new FaultsError(faults)
}
