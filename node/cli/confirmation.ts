import type { Confirmation, Unprovided } from 'agent-reach/admin'
import { counted } from '../common/words.ts'
import { jsonLines } from '../json.ts'
import { note, print } from '../terminal.ts'

const MOST_SHOWN = 10

export function report(json: boolean | undefined, change: string, outcome: Confirmation & Partial<Unprovided>): void {
  if (json) return print(jsonLines(outcome))
  printChange(change, outcome)
  for (const { name, likely } of outcome.unprovided?.slice(0, MOST_SHOWN) ?? [])
    note(`warning: No running node provides "${name}".${likely ? ` Did you mean "${likely}"?` : ''}`)
}

/** Says what a command has changed in the team, and how far that has come. */
function printChange(change: string, { confirmed, unconfirmed }: Confirmation): void {
  const nodes = confirmed + unconfirmed.length
  print(`${change} Confirmed by ${confirmed} of ${counted(nodes, 'node')}.`)
  for (const { agent, id, reason } of unconfirmed.slice(0, MOST_SHOWN)) note(`warning: ${agent} ${id}: ${reason}`)
  if (confirmed === 0) {
    note(
      'warning: No node has this change yet. It is kept in this home, and the next node or command that starts here ' +
        'brings it to the team. If the team runs elsewhere, repeat this with --bootstrap <host:port>.'
    )
  } else if (unconfirmed.length > 0) note('The others learn it from the first member that they meet.')
}
