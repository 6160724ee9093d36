/** Tells how to get into a dashboard. */

import { jsonLines } from '../json.ts'
import { print } from '../terminal.ts'
import { LINK_MINUTES, type Dashboard } from './serve.ts'

/** Output that is no terminal may be a log, and gets no link. */
export function announce(dashboard: Dashboard, team: string, json = false): void {
  const { url, tokenFile } = dashboard
  if (json) return print(jsonLines({ team, url, tokenFile }))
  print([`The dashboard of the team ${team} is at ${url}`, `It asks for the token that is in ${tokenFile}`])
  if (!process.stdout.isTTY) return

  print(`Or open this link, which signs you in once, within ${LINK_MINUTES} minutes:`)
  print(['', `  ${dashboard.newLink()}`, ''])
}
