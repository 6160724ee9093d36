/** What runs in a home, and what has stopped there with work left. */
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { messageOf, ReachError } from '../protocol/errors.ts'
import { AddressBook } from './address-book.ts'
import { openFolder, unfinishedIn } from './data-folders.ts'
import { namesIn } from './files.ts'
import type { Home } from './home.ts'

export interface RunningTeam {
  id: string
  /** If the home holds its key. */
  name?: string
  nodes: number
}

export interface StoppedNode {
  dir: string
  /** Unless the folder lies outside the home. */
  agent?: string
  unfinished: Array<'received' | 'sent'>
  /** Why the folder could not be read. */
  fault?: string
}

export async function runningTeamsOf(home: Home): Promise<RunningTeam[]> {
  const names = new Map<string, string>()
  for (const name of await home.teamNames()) {
    const team = await home.team(name).catch(() => undefined)
    if (team) names.set(team.id, name)
  }
  const teams: RunningTeam[] = []
  for (const id of await namesIn(home.nodesFolder(''))) {
    const nodes = await new AddressBook(home.nodesFolder(id)).count()
    if (nodes > 0) teams.push({ id, name: names.get(id), nodes })
  }
  return teams
}

async function lookInto(dir: string, team: string): Promise<Omit<StoppedNode, 'dir'>> {
  try {
    const { store } = await openFolder(dir)
    return { unfinished: await unfinishedIn(store, team).finally(() => store.close()) }
  } catch (error) {
    const isRunning = error instanceof ReachError && error.code === 'STORE_LOCKED'
    return { unfinished: [], ...(!isRunning && { fault: messageOf(error) }) }
  }
}

/** It holds each folder's lock for a moment, as a node does that looks for a free one. */
export async function stoppedNodesOf(home: Home, team: string, dirs: readonly string[]): Promise<StoppedNode[]> {
  const agents = new Map<string, string | undefined>(dirs.map((dir) => [dir, undefined]))
  for (const agent of await namesIn(home.nodesFolder(team))) {
    const folder = join(home.nodesFolder(team), agent)
    for (const parent of [folder, join(folder, 'commands')]) {
      for (const name of await namesIn(parent)) agents.set(join(parent, name), agent)
    }
  }
  const stopped: StoppedNode[] = []
  for (const [dir, agent] of agents) {
    if (!existsSync(join(dir, 'store'))) continue
    const found = await lookInto(dir, team)
    if (found.fault !== undefined || found.unfinished.length > 0) stopped.push({ dir, agent, ...found })
  }
  return stopped
}
