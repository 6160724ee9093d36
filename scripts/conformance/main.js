// Runs the official MCP conformance suite through both bridges: suite → reach mcp → reach bridge mcp → server.js.
// It needs Node 22 or later, and fetches the suite with npx.
import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { readdirSync, readFileSync } from 'node:fs'
import { createServer, request } from 'node:http'
import { join } from 'node:path'
import { pipeline } from 'node:stream'
import { Sandbox } from '../../test/cli/sandbox.js'

const SUITE = '@modelcontextprotocol/conformance@0.2.0-alpha.12'

/** Any other scenario must pass, with no warning. docs/mcp.md lists the same. */
const OUT_OF_SCOPE = new Map([
  [/^(resources-|sep-2164-resource|prompts-|completion-|input-required-result-non-tool)/, 'only tools are bridged'],
  [/^caching$/, 'it lists prompts and resources too'],
  [/^tasks-/, "MCP's tasks extension is not served"],
  [/^server-sse-polling$/, 'a broken stream is not resumed']
])

/** The suite cannot send a token. This adds it, and leaves the Host and Origin as they came. */
async function proxyTo(target, token) {
  const proxy = createServer((incoming, outgoing) => {
    const headers = { ...incoming.headers, authorization: `Bearer ${token}` }
    const onward = request(target, { method: incoming.method, headers }, (response) => {
      outgoing.writeHead(response.statusCode, response.headers).flushHeaders()
      pipeline(response, outgoing, () => {})
    })
    incoming.pipe(onward).on('error', () => outgoing.destroy())
    outgoing.on('close', () => onward.destroy())
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  return proxy
}

/** Gives the checks of each scenario. */
async function runSuite(revision, serverFlags) {
  const sandbox = new Sandbox()
  const token = randomUUID()
  let proxy
  try {
    const server = [process.execPath, join(import.meta.dirname, 'server.js'), ...serverFlags]
    await sandbox.start(['bridge', 'mcp', '--prefix', '', '--roots', '--', ...server]).shows('stdout', /is up/)
    const front = sandbox.start(['mcp', '--tool', '*', '--http', '0'], { REACH_TOKEN: token })
    proxy = await proxyTo((await front.shows('stdout', /^mcp (\S+)\n/m))[1], token)
    const url = `http://127.0.0.1:${proxy.address().port}/mcp`
    const results = join(sandbox.folder, 'results')
    const args = ['--yes', SUITE, 'server', '--url', url, '--requirements', revision, '--output-dir', results]
    // Its exit code also counts what is out of scope.
    await once(spawn('npx', args, { cwd: sandbox.folder, stdio: ['ignore', 'ignore', 'inherit'] }), 'exit')
    return readdirSync(results).map((folder) => ({
      scenario: folder.replace(/^server-|-\d{4}-\d\d-\d\dT.*$/g, ''),
      checks: JSON.parse(readFileSync(join(results, folder, 'checks.json'), 'utf8'))
    }))
  } finally {
    proxy?.close().closeAllConnections()
    await sandbox.remove()
  }
}

for (const [revision, behind] of [
  ['2026-07-28', '2026-07-28'],
  ['2025-11-25', '2026-07-28'],
  ['2025-11-25', '2025-11-25']
]) {
  console.log(`\nA client of ${revision}, and a server of ${behind}`)
  const counts = { passed: 0, failed: 0, 'out of scope': 0 }
  for (const { scenario, checks } of await runSuite(revision, behind === '2025-11-25' ? ['--older'] : [])) {
    const [, reason] = [...OUT_OF_SCOPE].find(([pattern]) => pattern.test(scenario)) ?? []
    const faults = checks.filter(({ status }) => status === 'FAILURE' || status === 'WARNING')
    const hasPassed = faults.length === 0 && checks.some(({ status }) => status === 'SUCCESS')
    const verdict = reason ? 'out of scope' : hasPassed ? 'passed' : 'failed'
    counts[verdict]++
    console.log(`  ${verdict}: ${scenario}${reason ? ` (${reason})` : ''}`)
    if (!reason) for (const { id, errorMessage } of faults) console.log(`    ${id}: ${errorMessage}`)
  }
  console.log(
    Object.entries(counts)
      .map(([verdict, count]) => `${count} ${verdict}`)
      .join(', ')
  )
  if (counts.failed > 0 || counts.passed === 0) process.exitCode = 1
}
