import { once } from 'node:events'
import { formatDuration } from '../common/durations.ts'
import { loadConfig, type Config, type ConfigFlags } from '../config/load.ts'
import { misspeltVariables } from '../config/overrides.ts'
import { describeFailure, ExitCode } from '../failure.ts'
import { peersOf } from '../cli/join.ts'
import { formatJson } from '../json.ts'
import { stopSignal } from '../cli/signals.ts'
import { note, print } from '../terminal.ts'
import { changesOf } from '../up/changes.ts'
import { log } from '../up/log.ts'
import { Sidecar } from '../up/sidecar.ts'

/** After the grace, what it may take to say goodbye and close the store. */
const LEAVING_MS = 5000

type Load = (flags: ConfigFlags) => Promise<Config>

async function announce({ node, http, mcp }: Sidecar, { file }: Config, asJson: boolean): Promise<void> {
  const { seedFaults } = await peersOf(node)
  const { name, team, id, addresses } = node
  const more = {
    config: file,
    http: http?.url,
    mcp: mcp && `${http?.url}/mcp`,
    health: http?.healthUrl,
    tokenFile: http?.tokenFile
  }
  if (asJson) print(formatJson({ agent: name, team, id, addresses, ...more }, 0))
  else {
    print([
      `${name} is up in the team ${team.name}`,
      `id ${id}`,
      ...addresses.map((address) => `address ${address}`),
      ...Object.entries(more).flatMap(([label, value]) => (value === undefined ? [] : `${label} ${value}`))
    ])
  }
  for (const fault of seedFaults) log(`warning: The bootstrap address ${fault}. It will be tried again.`)
}

function reloader(sidecar: Sidecar, started: Config, flags: ConfigFlags, load: Load): () => Promise<void> {
  let current = started
  return async () => {
    try {
      // The same file, so that one which has gone is a fault and not an empty configuration.
      const next = await load({ ...flags, config: started.file ?? flags.config })
      await sidecar.reload(next)
      const { applied, waiting } = changesOf(started, current, next)
      current = next
      if (waiting.length > 0) log(`warning: These take effect only with a restart: ${waiting.join(', ')}.`)
      log(`reloaded: ${applied.join(', ') || 'nothing to apply'}`)
    } catch (error) {
      describeFailure(error).forEach(log)
      log('warning: Not reloaded. The old settings stay in force.')
    }
  }
}

async function drain(sidecar: Sidecar, reloading: Promise<unknown>): Promise<void> {
  log(`Draining for up to ${formatDuration(sidecar.graceMs)}. A second signal exits at once.`)
  const giveUp = () => {
    log('error: The node did not stop in time.')
    process.exit(ExitCode.failed)
  }
  setTimeout(giveUp, sidecar.graceMs + LEAVING_MS).unref()
  await reloading
  const { waitingTasks } = await sidecar.close()
  if (waitingTasks > 0) log(`warning: Unfinished tasks: ${waitingTasks}. They go on when this node is started again.`)
}

export async function up(flags: ConfigFlags & { json?: true }, load: Load = loadConfig): Promise<void> {
  // Reloads take turns, and one that is asked for during the start waits for its end.
  let onStarted!: (reload: () => Promise<void>) => void
  let reloading = new Promise<() => Promise<void>>((resolve) => (onStarted = resolve))
  const stop = stopSignal({ onHangUp: () => (reloading = reloading.then((reload) => reload().then(() => reload))) })
  const stopped = once(stop, 'abort')

  for (const warning of misspeltVariables(process.env)) note(`warning: ${warning}`)
  const config = await load(flags)
  const sidecar = await Sidecar.start(config, stop)
  onStarted(reloader(sidecar, config, flags, load))
  try {
    await announce(sidecar, config, flags.json === true)
    await Promise.race([stopped, sidecar.abandoned])
    if (!stop.aborted) throw new Error('The node has stopped.')
  } finally {
    await drain(sidecar, reloading)
  }
}
