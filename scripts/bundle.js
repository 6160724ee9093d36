// Compiles src/net once more, with the libp2p stack joined into a few files. As the hundreds of modules that it is
// published in, the stack takes half a second to load. The compiler's own output runs as well, but starts that slowly.
// Then joins all that a short-lived command loads into one file, and bundles the dashboard's page, for browsers.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join, relative, sep } from 'node:path'
import { build } from 'esbuild'

const ROOT = join(import.meta.dirname, '..')
const OUT = join(ROOT, 'dist/src/net')
const VENDOR = join(OUT, 'vendor')
const PAGE = 'node/dashboard/page'
const PROGRAM = join(ROOT, 'dist/node')
/** What the commands that node/main.ts calls short-lived load as they go. */
const SHORT_LIVED =
  /^(?:commands\/(?:call|send|tasks?|dead|ls|peers)|trace\/command|routing\/explain|config\/(?:joining|yaml-file)|failure)\.js$/

/** For the CommonJS packages, which require Node's own modules. A bundle of bundles needs another `name` than theirs. */
const withRequire = (name) => ({
  js: `import { createRequire as ${name} } from 'node:module'\nconst require = ${name}(import.meta.url);`
})

const forNode = {
  absWorkingDir: ROOT,
  bundle: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  metafile: true,
  logLevel: 'warning'
}

/** Our own modules keep their files, and zod and ws their packages, so that each class exists once in a process. */
const onlyTheStack = {
  name: 'only-the-stack',
  setup({ onResolve }) {
    onResolve({ filter: /^(zod|ws)$|^\..*\.ts$/ }, ({ kind, path }) =>
      kind === 'entry-point' ? undefined : { path: path.replace(/\.ts$/, '.js'), external: true }
    )
  }
}

/** Leaves out the other commands, native code, and the terminal's state, which node/main.ts shares. */
const onlyShortLived = {
  name: 'only-short-lived',
  setup({ onResolve }) {
    onResolve({ filter: /^\.\/binding$/ }, () => ({ path: 'classic-level/binding.js', external: true }))
    onResolve({ filter: /^\..*\.js$/ }, ({ kind, path, resolveDir }) => {
      const file = relative(PROGRAM, join(resolveDir, path)).replaceAll(sep, '/')
      const isOtherCommand = kind === 'dynamic-import' && !file.startsWith('..') && !SHORT_LIVED.test(file)
      return isOtherCommand || file === 'terminal.js' ? { path: `./${file}`, external: true } : undefined
    })
  }
}

function noticeOf(folder) {
  const { name, version, license, homepage = '' } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'))
  const files = readdirSync(folder).filter((file) => /^(licen[sc]e|notice|copying)/i.test(file))
  const texts = files.map((file) => readFileSync(join(folder, file), 'utf8').trim())
  return [`===== ${name} ${version} (${license}) ${homepage}`, ...texts].join('\n\n')
}

function writeLicences({ inputs }, source, out) {
  const folders = new Set(
    Object.keys(inputs).flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? [])
  )
  const notices = [...new Set(Array.from(folders, (folder) => noticeOf(join(ROOT, folder))))].toSorted()
  writeFileSync(join(out, 'LICENSES.txt'), `The packages that are bundled in ${source}.\n\n${notices.join('\n\n')}\n`)
}

rmSync(VENDOR, { recursive: true, force: true })
const { metafile } = await build({
  ...forNode,
  entryPoints: ['src/net/**/*.ts'],
  outdir: OUT,
  chunkNames: 'vendor/[hash]',
  splitting: true,
  minifyWhitespace: true,
  lineLimit: 200,
  banner: withRequire('requireAt'),
  plugins: [onlyTheStack]
})
writeLicences(metafile, 'src/net', VENDOR)

const short = await build({
  ...forNode,
  entryPoints: ['dist/node/run.js'],
  outfile: join(PROGRAM, 'run-short.js'),
  banner: withRequire('requireHere'),
  external: ['msgpackr', 'pino', 'ws'],
  // Its paths lead to the sources, and this is made of the output.
  tsconfigRaw: {},
  minifyWhitespace: true,
  lineLimit: 200,
  plugins: [onlyShortLived]
})
writeLicences(short.metafile, 'node/run-short.js, besides those of src/net', PROGRAM)

const page = await build({
  absWorkingDir: ROOT,
  entryPoints: ['main.tsx', 'main.css', 'index.html', 'icon.svg'].map((file) => `${PAGE}/${file}`),
  outdir: join('dist', PAGE),
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
  metafile: true,
  logLevel: 'warning'
})
writeLicences(page.metafile, PAGE, join(ROOT, 'dist', PAGE))
