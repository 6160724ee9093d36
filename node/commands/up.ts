import { once } from 'node:events'
import { KEEPER_TAG } from 'agent-reach'
import { hasInvite, join, peersOf, type JoinOptions } from '../join.ts'
import { stopSignal } from '../signals.ts'
import { note, print } from '../terminal.ts'

interface UpOptions extends JoinOptions {
  name?: string
  listen?: string[]
  announce?: string[]
  dir?: string
}

export async function up(options: UpOptions): Promise<void> {
  const { name = hasInvite(options) ? undefined : 'seed', listen, announce, dir } = options
  const stopped = once(stopSignal(), 'abort')
  const node = await join(options, { name, listen, announce, dir, tags: { [KEEPER_TAG]: 'true' } })
  const log = (what: string, agent: string, peer: string) =>
    note(`${new Date().toISOString()} ${what} ${agent} ${peer}`)
  const logged = new Set<string>()
  let isStarting = true
  node.observe((event) => {
    if (event.type !== 'peer.listed' && event.type !== 'peer.unlisted') return
    if (isStarting) logged.add(event.peer)
    log(event.type === 'peer.listed' ? 'joined' : 'left', event.agent, event.peer)
  })
  const { peers, seedFaults } = await peersOf(node)
  isStarting = false
  print([
    `${node.name} is up in the team ${node.team.name}`,
    `id ${node.id}`,
    ...node.addresses.map((address) => `address ${address}`)
  ])
  for (const { agent, id } of peers) if (!logged.has(id)) log('found', agent, id)
  for (const fault of seedFaults) note(`warning: The bootstrap address ${fault}. It will be tried again.`)
  // With nothing left to wait for, the node must have stopped by itself, as one does whose data folder was copied.
  const abandoned = once(process, 'beforeExit').then(() => Promise.reject(new Error('The node has stopped.')))
  await Promise.race([stopped, abandoned])
  note('Draining. A second signal exits at once.')
  await node.close()
}
