import { createInvite, inspectInvite } from 'agent-reach/admin'
import { jsonLines } from '../json.ts'
import { note, print } from '../terminal.ts'

interface InviteOptions {
  team?: string
  bootstrap?: string[]
  role?: string[]
  expires?: number
  json?: true
  /** False for `--no-provide` and `--no-call`. */
  provide?: string[] | false
  call?: string[] | false
  instances?: number
  relayOnly?: true
}

export async function invite(agent: string, options: InviteOptions): Promise<void> {
  const { team, bootstrap, role, expires, instances, relayOnly } = options
  const [provide, call] = [options.provide, options.call].map((names) => (names === false ? [] : names))
  const text = await createInvite(agent, {
    team,
    bootstrap,
    roles: role,
    expiresInMs: expires,
    provide,
    call,
    instances,
    relayOnly
  })
  const terms = inspectInvite(text)
  print(options.json ? jsonLines({ invite: text, ...terms, expiresAt: terms.expiresAt.toISOString() }) : text)
  if (terms.bootstrap.length > 0 || relayOnly) return
  note(
    'note: This invite carries no bootstrap address, so by itself it works only on this machine. ' +
      'For an agent elsewhere, add --bootstrap <host:port> with the address of a seed.'
  )
}
