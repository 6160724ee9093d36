// The entry point. It imports nothing from node_modules until that is installed.
import { execSync } from 'node:child_process'
import { statSync } from 'node:fs'
import { join } from 'node:path'

const changedAt = (file) => statSync(join(import.meta.dirname, file), { throwIfNoEntry: false })?.mtimeMs ?? 0

try {
  if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
    // npm writes to standard error, so that --json stays parseable.
    execSync('npm ci --ignore-scripts --no-audit --no-fund', { cwd: import.meta.dirname, stdio: ['ignore', 2, 2] })
  }
  const { main } = await import('./main.js')
  await main()
} catch (error) {
  console.error(`bench: ${error.message}`)
  process.exit(1)
}
