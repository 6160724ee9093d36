import { createTeam } from 'agent-reach/admin'
import { formatTable } from '../table.ts'
import { print } from '../terminal.ts'

export async function init(name: string, { bootstrap }: { bootstrap?: string[] }): Promise<void> {
  const team = await createTeam(name, { bootstrap })
  print([
    `Made the team ${team.name}, which is now this home's current team.`,
    ...formatTable([['  id', team.id], ['  key', team.file], ...team.bootstrap.map((seed) => ['  seed', seed])]),
    'Keep the key file secret, and back it up. `reach invite <agent>` lets an agent join from elsewhere.'
  ])
}
