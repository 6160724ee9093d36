// Installs what is missing and compiles what is stale. It runs on a fresh clone, so it imports only Node's modules.
import { execFileSync, execSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

const SOURCE_FOLDERS = ['src', 'node']
const BUNDLER = join('scripts', 'bundle.js')
const PAGE = join('node', 'dashboard', 'page')
const SCHEMA = join('dist', 'reach.schema.json')
const STAMP = join('dist', 'sources.sha256')
// Tools write to standard error, so that the output of `npm pack` and `npm run bench` stays parseable.
const stdio = ['ignore', 2, 2]

const readIfPresent = (file) => (existsSync(file) ? readFileSync(file, 'utf8') : undefined)
const readJson = (file) => JSON.parse(readIfPresent(file) ?? '{}')

function filesUnder(folder, pattern) {
  if (!existsSync(folder)) return []
  const files = readdirSync(folder, { recursive: true }).filter((file) => pattern.test(file))
  return files.map((file) => join(folder, file)).toSorted()
}

function isInstalled() {
  return Object.entries(readJson('package-lock.json').packages).every(
    ([folder, { version, optional }]) =>
      folder === '' || optional || readJson(join(folder, 'package.json')).version === version
  )
}

function install() {
  // Scripts are off because `prepare` is this file. The other flags undo what an outer npm command passes down.
  execSync('npm install --no-save --ignore-scripts --include=dev --global=false --dry-run=false --no-audit --no-fund', {
    stdio
  })
}

function digestOf(files) {
  const hash = createHash('sha256')
  for (const file of files) hash.update(`${file}\0`).update(readFileSync(file))
  return hash.digest('hex')
}

function compileIfStale() {
  const sources = SOURCE_FOLDERS.flatMap((folder) => filesUnder(folder, /\.ts$/)).filter(
    (file) => !file.startsWith(PAGE)
  )
  const outputs = sources.flatMap((source) => ['.js', '.d.ts'].map((end) => join('dist', source.slice(0, -3) + end)))
  const inputs = digestOf([
    ...sources,
    ...filesUnder(PAGE, /\./),
    'tsconfig.json',
    'package.json',
    'package-lock.json',
    BUNDLER
  ])
  // Running the compiler by hand replaces the bundled files.
  const digest = () => inputs + digestOf(filesUnder(join('dist', 'src', 'net'), /\.js$/))
  if (
    readIfPresent(STAMP) === digest() &&
    [...outputs, join('dist', PAGE, 'main.js')].every((output) => existsSync(output))
  )
    return

  rmSync(STAMP, { force: true })
  // The compiler leaves the output of deleted sources behind, and it would be packed.
  for (const file of filesUnder('dist', /\.(js|d\.ts)$/)) if (!outputs.includes(file)) rmSync(file)
  execFileSync(process.execPath, [join('node_modules', 'typescript', 'bin', 'tsc')], { stdio })
  execFileSync(process.execPath, [BUNDLER], { stdio })
  writeFileSync(SCHEMA, execFileSync(process.execPath, [join('dist', 'node', 'main.js'), 'config', 'schema']))
  for (const program of Object.values(readJson('package.json').bin ?? {})) chmodSync(program, 0o755)
  writeFileSync(STAMP, digest())
}

try {
  process.chdir(join(import.meta.dirname, '..'))
  if (!isInstalled()) install()
  compileIfStale()
} catch (error) {
  console.error(`build: ${error.message}`)
  process.exitCode = 1
}
