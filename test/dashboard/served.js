/** A dashboard on a node of a test network. */
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { serveDashboard } from '../../dist/node/dashboard/serve.js'

export async function addOperator(net) {
  let node
  const handle = await net.add('dashboard', { roles: ['operator'] }, (started) => void (node = started))
  return { handle, node }
}

export async function serve(node) {
  const home = mkdtempSync(join(tmpdir(), 'reach-dashboard-'))
  const served = { home, dashboard: await serveDashboard(node, { listen: 0, home }) }
  const { url, tokenFile } = served.dashboard
  return Object.assign(served, {
    url,
    token: readFileSync(tokenFile, 'utf8').trim(),
    reopen: async () => (served.dashboard = await serveDashboard(node, { listen: new URL(url).port, home })),
    async close() {
      await served.dashboard.close()
      rmSync(home, { recursive: true })
    }
  })
}
