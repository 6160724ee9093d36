import { existsSync } from 'node:fs'
import * as admin from 'agent-reach/admin'
import type { Grants, PartnerInfo } from 'agent-reach/admin'
import { report } from '../cli/confirmation.ts'
import { throwIfCutOff, visit, type JoinOptions } from '../cli/join.ts'
import { jsonLines } from '../json.ts'
import { readText, readTextFile } from '../common/read-text.ts'
import { formatTable } from '../cli/table.ts'
import { note, print } from '../terminal.ts'

interface Options {
  team?: string
  bootstrap?: string[]
  json?: true
}

function namesIn({ capabilities, events }: Required<Grants>): string {
  return [...capabilities, ...events.map((event) => `${event} (event)`)].join(', ') || 'nothing'
}

export async function card({ team, address, json }: Options & { address?: string[] }): Promise<void> {
  const text = await admin.createCard({ team, addresses: address })
  const info = admin.inspectCard(text)
  if (json) return print(jsonLines({ card: text, ...info }))
  print(text)
  note(`This is the public card of ${info.team.name}, whose id is ${info.team.id}.`)
  if (info.addresses.length > 0) return
  note(
    'note: It carries no address, so a partner can call this team only once one of its nodes has dialled the partner. ' +
      'Add --address <host:port> for a member that stays up.'
  )
}

/** A card that was wrapped on its way arrives as several words. */
async function readCard(words: string[]): Promise<string> {
  const given = words.join(' ')
  if (given === '-') return readText(process.stdin, 'standard input')
  // An invite that is given by mistake must not be quoted back as a file's name.
  return /reach(?:card)?\d/i.test(given) && !existsSync(given) ? given : readTextFile(given.replace(/^@/, ''))
}

export async function add(name: string, words: string[], { json, ...options }: Options & { allow?: string[] }) {
  const text = await readCard(words)
  const { team, addresses } = admin.inspectCard(text)
  const outcome = { ...(await admin.addPartner(name, text, options)), team, addresses }
  report(json, `Added the team ${team.name} as the partner "${name}".`, outcome)
  if (json) return
  note(
    `Its id is ${team.id}. Compare that with the other team before you grant anything:`,
    `  reach federate grant ${name} <capability>`
  )
}

export async function changeGrants(
  verb: 'grant' | 'withdraw',
  partner: string,
  capabilities: string[],
  { json, event: events, ...options }: Options & { event?: string[] }
): Promise<void> {
  const outcome = await (verb === 'grant' ? admin.grant : admin.withdraw)(partner, { capabilities, events }, options)
  report(json, `"${partner}" now has ${namesIn(outcome.granted)}.`, outcome)
}

export async function remove(partner: string, { json, ...options }: Options): Promise<void> {
  report(json, `Removed the partner "${partner}".`, await admin.removePartner(partner, options))
}

function linesOf({ name, team, addresses, allow, granted, received, fault }: PartnerInfo): string[] {
  const rows = [
    ['  team', `${team.name} ${team.id}`],
    ['  addresses', (addresses.join(', ') || 'none') + (allow.length > 0 ? `; allowed: ${allow.join(', ')}` : '')],
    ['  granted to it', namesIn(granted)],
    ['  granted by it', received ? namesIn(received) : 'not known yet']
  ]
  return [`${name} ${fault ?? 'is in touch'}.`, ...formatTable(rows)]
}

export function list(options: JoinOptions & Options): Promise<void> {
  return visit(options, async (node) => {
    await throwIfCutOff(node)
    const partners: PartnerInfo[] = await node.call('reach.partners.list')
    if (options.json) print(jsonLines(partners))
    else if (partners.length > 0) print(partners.flatMap(linesOf))
    else note(`The team ${node.team.name} has no partner. Add one with \`reach federate add <partner> <card>\`.`)
  })
}
