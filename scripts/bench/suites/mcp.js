// An MCP client and server-everything: directly, and through `reach mcp` and `reach bridge mcp`.
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as delay } from 'node:timers/promises'
import { median } from 'simple-statistics'
import { figure, table, verdict } from './format.js'

const PROGRAM = join(import.meta.dirname, '../../../dist/node/main.js')
const OVER_HTTP = join(import.meta.dirname, '../harness/mcp-over-http.js')
const message = 'x'.repeat(256)
const IN_FLIGHT = 16

async function firstLineOf(lab, args, env) {
  const child = lab.spawn(process.execPath, args, { env: { ...lab.env, ...env }, stdio: ['ignore', 'pipe', 'ignore'] })
  for await (const line of createInterface(child.stdout)) return { child, line }
  throw new Error(`${args.join(' ')} ended before it was up`)
}

async function latenciesOf({ user, tool }, seconds) {
  const latencies = []
  for (const end = performance.now() + seconds * 1000; performance.now() < end;) {
    const began = performance.now()
    const { content } = await user.call(tool, { message })
    latencies.push(performance.now() - began)
    if (!content[0].text.endsWith(message)) throw new Error(`The echo was wrong: ${content[0].text}`)
  }
  return latencies
}

/** The two take turns, so that a slow spell of the machine falls on both alike. */
async function compare(sides, { seconds, rounds }) {
  const medians = sides.map(() => [])
  // Three processes take some thousand calls to warm up.
  await latenciesOf(sides[1], seconds * 4)
  await latenciesOf(sides[0], seconds)
  for (let round = 0; round < rounds; round++) {
    for (const [index, side] of sides.entries()) medians[index].push(median(await latenciesOf(side, seconds / 2)))
  }
  const [directMs, bridgedMs] = medians.map(median)
  return { directMs, bridgedMs, addedMs: bridgedMs - directMs }
}

/** Each call takes 20 ms at the server, so the kill finds some under way. */
async function callsAround(kill, copy, user) {
  const counts = { calls: 0, failed: 0, longestMs: 0 }
  let isOver = false
  const loop = async () => {
    while (!isOver) {
      const began = performance.now()
      const calling = user.call('all__trigger-long-running-operation', { duration: 0.02, steps: 1 })
      if ((await calling.catch(() => ({ isError: true }))).isError) counts.failed++
      counts.calls++
      counts.longestMs = Math.max(counts.longestMs, performance.now() - began)
    }
  }
  const loops = Promise.all(Array.from({ length: IN_FLIGHT }, loop))
  await delay(900)
  const earlier = copy.callsTaken()
  await delay(100)
  const wasBusy = copy.callsTaken() > earlier
  kill()
  await delay(2000)
  isOver = true
  await loops
  if (!wasBusy) throw new Error('The copy that was killed was taking no calls, so nothing had to fail over.')
  return counts
}

export const mcp = {
  cases: ['mcp-stdio', 'mcp-http', 'mcp-failover'],

  async measure(lab, options) {
    const { connect, EVERYTHING } = await import('../../../test/mcp/team.js')
    const { TOKEN } = await import('../../../test/provide/sidecar.js')
    /** `isWatched` copies the server's input to a file, which would slow a timed call. */
    const bridge = async (name, isWatched = false) => {
      const pidFile = join(lab.dir, `${name}.pid`)
      const server = [
        'bash',
        '-c',
        `echo $$ > "$0"; exec "$@"${isWatched ? ' < <(tee "$0.in")' : ''}`,
        pidFile,
        ...EVERYTHING
      ]
      const { child } = await firstLineOf(lab, [
        PROGRAM,
        'bridge',
        'mcp',
        '--no-config',
        '--prefix',
        'all',
        '--',
        ...server
      ])
      const callsTaken = () => readFileSync(`${pidFile}.in`, 'utf8').split('"tools/call"').length - 1
      return { child, callsTaken, killServer: () => process.kill(Number(readFileSync(pidFile, 'utf8')), 'SIGKILL') }
    }
    const front = [PROGRAM, 'mcp', '--no-config', '--tool', 'all.*']
    const program = (args) => ({ command: process.execPath, args, env: lab.env })
    const using = async (sdk, targets, work) => {
      const users = await Promise.all(targets.map((target) => connect(sdk, target)))
      return work(...users).finally(() => Promise.all(users.map(({ client }) => client.close())))
    }
    const results = { latency: {}, failover: {} }
    const measureOver = async (transport, targets) => {
      for (const sdk of ['1.x', '2.x']) {
        results.latency[`${transport}, ${sdk} client`] = await using(sdk, targets, (direct, bridged) =>
          compare(
            [
              { user: direct, tool: 'echo' },
              { user: bridged, tool: 'all__echo' }
            ],
            options
          )
        )
      }
    }

    const timed = await bridge('timed')
    if (options.cases.includes('mcp-stdio')) await measureOver('stdio', [program(EVERYTHING.slice(1)), program(front)])
    if (options.cases.includes('mcp-http')) {
      const { line } = await firstLineOf(lab, [...front, '--http', '0', '--json'], { REACH_TOKEN: TOKEN })
      await measureOver('HTTP', [(await firstLineOf(lab, [OVER_HTTP])).line, JSON.parse(line).mcp])
    }
    if (options.cases.includes('mcp-failover')) {
      timed.child.kill()
      const [first, second] = await Promise.all([
        bridge('first', true),
        bridge('second', true),
        once(timed.child, 'exit')
      ])
      await using('2.x', [program(front)], async (user) => {
        results.failover['a server'] = await callsAround(first.killServer, first, user)
        results.failover['a bridge'] = await callsAround(() => second.child.kill('SIGKILL'), second, user)
      })
    }
    return results
  },

  render({ latency, failover }) {
    const added = Object.entries(latency).map(([name, { directMs, bridgedMs, addedMs }]) => [
      name,
      ...[directMs, bridgedMs].map((ms) => `${figure(ms)} ms`),
      verdict({ text: `${figure(addedMs)} ms, under 2`, met: addedMs < 2 })
    ])
    const killed = Object.entries(failover).map(([name, { calls, failed, longestMs }]) => [
      name,
      figure(calls),
      `${figure(longestMs)} ms`,
      verdict({ text: `${failed}, none`, met: failed === 0 })
    ])
    return [
      added.length > 0 && table(['256 B x 1, median', 'direct', 'through both bridges', 'added'], added),
      killed.length > 0 && table(['killed, of two copies', 'calls', 'the longest', 'failed'], killed)
    ]
      .filter(Boolean)
      .join('\n\n')
  }
}
