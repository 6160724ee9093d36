import { createInvite, inspectInvite } from 'agent-reach/admin'
import { note, print } from '../terminal.ts'

interface InviteOptions {
  team?: string
  bootstrap?: string[]
  role?: string[]
  expires?: number
}

export async function invite(agent: string, { team, bootstrap, role, expires }: InviteOptions): Promise<void> {
  const text = await createInvite(agent, { team, bootstrap, roles: role, expiresInMs: expires })
  print(text)
  if (inspectInvite(text).bootstrap.length > 0) return
  note(
    'note: This invite carries no bootstrap address, so by itself it works only on this machine. ' +
      'For an agent elsewhere, add --bootstrap <host:port> with the address of a seed.'
  )
}
