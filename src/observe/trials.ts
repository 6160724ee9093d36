/** `reach.probe.*`: trials that show why a dial or a call would fail, and that run no handler. */
import { z } from 'zod'
import { DIAL_EXPLANATIONS } from '../discovery/dial-failures.ts'
import type { Discovery } from '../discovery/discovery.ts'
import { isBuiltIn } from '../protocol/names.ts'
import { reasonOf, type Target } from '../protocol/ports.ts'
import type { ActionHost } from './host.ts'

const dialSchema = z.object({
  addresses: z.array(z.string()),
  /** Who answered. Otherwise `fault` has the reason, and `explanation` the words that follow the address. */
  agent: z.string().optional(),
  fault: z.string().optional(),
  explanation: z.string().optional()
})

export type DialTrial = z.infer<typeof dialSchema>

/** No address comes from the caller, so a node dials nothing here that it would not dial by itself. */
export function provideTrials({ node, capabilities }: ActionHost, { catalog }: Discovery, seeds: string[]): void {
  async function dial(target: Target): Promise<DialTrial> {
    const addresses = [...target.addresses]
    try {
      const channel = await node.network.open(target, 'link', { fresh: true })
      channel.close()
      return { addresses, agent: channel.peer.agent }
    } catch (error) {
      const fault = reasonOf(error)
      return { addresses, fault, explanation: DIAL_EXPLANATIONS[fault] }
    }
  }

  capabilities.provideBuiltIn(
    'reach.probe.seeds',
    { description: 'Dials each bootstrap address afresh', output: z.array(dialSchema) },
    () => Promise.all(seeds.map((address) => dial({ addresses: [address] }))),
    'agent'
  )
  capabilities.provideBuiltIn(
    'reach.probe.peer',
    {
      description: 'Dials a peer afresh, at the addresses that it advertises',
      input: z.strictObject({ id: z.string() }),
      output: dialSchema
    },
    ({ id }: { id: string }) => dial({ id, addresses: catalog.get(id)?.manifest.body.addresses ?? [] }),
    'agent'
  )
  capabilities.provideBuiltIn(
    'reach.probe.call',
    {
      description: "What a capability's schema finds wrong with an input, if anything",
      input: z.strictObject({ capability: z.string(), input: z.unknown().optional() }),
      output: z.object({ faults: z.string().optional() })
    },
    async ({ capability, input }: { capability: string; input?: unknown }) => {
      const verdict = isBuiltIn(capability)
        ? undefined
        : await capabilities.get(capability)?.definition.input?.check(input)
      return verdict?.faults === undefined ? {} : { faults: verdict.faults }
    },
    'members'
  )
}
