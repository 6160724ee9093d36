import { createTeam } from 'agent-reach/admin'
import { jsonLines } from '../json.ts'
import { formatTable } from '../cli/table.ts'
import { hint, print } from '../terminal.ts'

export async function init(name: string, { bootstrap, json }: { bootstrap?: string[]; json?: true }): Promise<void> {
  const team = await createTeam(name, { bootstrap })
  if (json) return print(jsonLines(team))
  print([
    `Made the team ${team.name}, which is now this home's current team.`,
    ...formatTable([['  id', team.id], ['  key', team.file], ...team.bootstrap.map((seed) => ['  seed', seed])])
  ])
  hint('Keep the key file secret, and back it up. `reach invite <agent>` lets an agent join from elsewhere.')
}
