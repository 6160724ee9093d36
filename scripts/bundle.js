// Compiles src/net once more, with the libp2p stack joined into a few files. As the hundreds of modules that it is
// published in, the stack takes half a second to load. The compiler's own output runs as well, but starts that slowly.
// Then bundles the dashboard's page, for browsers.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { build } from 'esbuild'

const ROOT = join(import.meta.dirname, '..')
const OUT = join(ROOT, 'dist/src/net')
const VENDOR = join(OUT, 'vendor')
const PAGE = 'node/dashboard/page'

/** Our own modules keep their files, and zod and ws their packages, so that each class exists once in a process. */
const onlyTheStack = {
  name: 'only-the-stack',
  setup({ onResolve }) {
    onResolve({ filter: /^(zod|ws)$|^\..*\.ts$/ }, ({ kind, path }) =>
      kind === 'entry-point' ? undefined : { path: path.replace(/\.ts$/, '.js'), external: true }
    )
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
  absWorkingDir: ROOT,
  entryPoints: ['src/net/**/*.ts'],
  outdir: OUT,
  chunkNames: 'vendor/[hash]',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  // For the CommonJS packages in the stack, which require Node's own modules.
  banner: {
    js: "import { createRequire as requireAt } from 'node:module'\nconst require = requireAt(import.meta.url);"
  },
  plugins: [onlyTheStack],
  metafile: true,
  logLevel: 'warning'
})
writeLicences(metafile, 'src/net', VENDOR)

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
