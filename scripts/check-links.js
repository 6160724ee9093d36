// Checks that each link between the pages leads to a file and a heading, and that the README lists every page.
import { execFileSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { proseOf } from './markdown.js'

const read = (page) => proseOf(readFileSync(page, 'utf8'))

/** As GitHub makes them. */
const anchorsOf = (page) =>
  Array.from(read(page).matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-')
  )

const linksOf = (page) =>
  Array.from(read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g), ([, path, anchor]) => ({
    file: path ? join(dirname(page), path) : page,
    anchor
  }))

process.chdir(join(import.meta.dirname, '..'))
const pages = execFileSync('git', ['ls-files', '*.md'], { encoding: 'utf8' }).trimEnd().split('\n')
const faults = pages.flatMap((page) =>
  linksOf(page).flatMap(({ file, anchor }) => {
    if (!existsSync(file)) return `${page}: there is no ${file}`
    return anchor === undefined || anchorsOf(file).includes(anchor) ? [] : `${page}: ${file} has no heading #${anchor}`
  })
)
const listed = new Set(linksOf('README.md').map(({ file }) => file))
for (const page of pages)
  if (page.startsWith('docs/') && !listed.has(page)) faults.push(`README.md: ${page} is not listed`)

console.log(faults.join('\n') || `The links of ${pages.length} pages resolve.`)
if (faults.length > 0) process.exitCode = 1
