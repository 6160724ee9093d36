import type { ReachNode } from 'agent-reach'
import { isLoopback } from 'agent-reach/admin'
import { readInvite } from '../config/invite.ts'
import { loadConfig, type Config, type ConfigFlags } from '../config/load.ts'
import { misspeltVariables } from '../config/overrides.ts'
import { checkCall, type Trial } from '../doctor/call.ts'
import { findingsOf, type Finding } from '../doctor/findings.ts'
import { checkFolders, checkInvite, checkOtherTeams } from '../doctor/local.ts'
import { checkPeers, checkSeeds, trySeeds, withoutCommands } from '../doctor/network.ts'
import { checkPartners } from '../doctor/partners.ts'
import { checkTasksOf } from '../doctor/tasks.ts'
import { ExitCode, isReachError, messageOf, UsageError } from '../failure.ts'
import { during, peersOf, type Visit } from '../cli/join.ts'
import { jsonLines } from '../json.ts'
import { readInput } from '../cli/read-input.ts'
import { formatTable } from '../cli/table.ts'
import { print } from '../terminal.ts'

interface Flags extends ConfigFlags {
  to?: string
  from?: string
  json?: true
}

type Report = (...findings: Finding[]) => void

/** A fault that leaves nothing further to examine. */
function stopAt(check: Finding['check'], report: Report) {
  return (error: unknown): undefined => {
    if (!(error instanceof UsageError) && !isReachError(error)) throw error
    report(...[messageOf(error), ...(error instanceof UsageError ? error.more : [])].map(findingsOf(check).fail))
  }
}

async function examineTeam(node: ReachNode, stay: Visit, { from, to }: Flags, report: Report): Promise<void> {
  // One instance answers all that follows, though the agent may have several.
  const asked = from === undefined ? undefined : await instanceOf(node, from)
  const viewpoint = { node, from: asked }
  const [seeds, known] = await Promise.all([trySeeds(viewpoint), peersOf(node, asked)])
  report(...checkSeeds(seeds))
  const peers = withoutCommands(known.peers, node)
  if (peers.length === 0) {
    const advice = seeds.length > 0 ? '' : ' One on another machine needs an invite, and --bootstrap.'
    report(findingsOf('team').warn(`No other node of the team ${node.team.name} is in sight.${advice}`))
    if (!asked) report(...(await checkOtherTeams(node.team)))
  }
  const hasSeedElsewhere = seeds.some(({ addresses }) => !addresses.every(isLoopback))
  const { findings, reached } = await checkPeers(viewpoint, known, { to, hasSeedElsewhere })
  report(...findings)

  const running = new Set([node.id, asked ?? node.id, ...known.peers.map(({ id }) => id)])
  const senders = reached.filter(({ agent }) => stay.isOperator || agent === node.name)
  report(...(await Promise.all(senders.map((sender) => checkTasksOf(node, sender, running)))).flat())
  report(...((await checkPartners(viewpoint).catch(stopAt('partners', report))) ?? []))
}

async function instanceOf(node: ReachNode, from: string): Promise<string> {
  const found = (await peersOf(node)).peers.find(({ agent, id }) => agent === from || id === from)
  if (!found) throw new UsageError(`No node of "${from}" is running in the team ${node.team.name}.`)
  return found.id
}

async function examine(config: Config, flags: Flags, trial: Trial | undefined, report: Report): Promise<void> {
  const { ok, warn } = findingsOf('settings')
  if (config.file) report(ok(`${config.file} is sound.`))
  report(...misspeltVariables(process.env).map(warn))
  const read = await readInvite(config).then((invite) => ({ invite }), stopAt('invite', report))
  if (!read) return
  const { team, bootstrap, dir } = config.settings
  await during({ team, bootstrap, invite: read.invite?.text }, async (stay) => {
    report(checkInvite(read.invite, stay.team))
    // Before this command opens a folder of its own.
    report(...(await checkFolders(stay.team, dir)))
    const node = await stay.openAny()
    await examineTeam(node, stay, flags, report)
    if (trial) report(...((await checkCall(node, trial).catch(stopAt('call', report))) ?? []))
  }).catch(stopAt('team', report))
}

export async function doctor(capability: string | undefined, input: string | undefined, flags: Flags): Promise<void> {
  const given = input === undefined ? undefined : { value: await readInput(input) }
  const trial = capability === undefined ? undefined : { capability, to: flags.to, input: given }
  const findings: Finding[] = []
  // The invite's expiry is found twice if a peer has the same one.
  const isNew = ({ message }: Finding) => findings.every((found) => found.message !== message)
  const report: Report = (...more) => findings.push(...more.filter(isNew))
  const config = await loadConfig(flags).catch(stopAt('settings', report))
  if (config) await examine(config, flags, trial, report)

  const isWell = findings.every(({ status }) => status !== 'fail')
  if (!isWell) process.exitCode = ExitCode.failed
  if (flags.json) print(jsonLines({ ok: isWell, findings }))
  else
    print(
      formatTable(
        findings.map(({ status, check, message }) => [status === 'ok' ? status : status.toUpperCase(), check, message])
      )
    )
}
