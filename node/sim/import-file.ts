import { spawnSync } from 'node:child_process'
import { register } from 'node:module'
import { pathToFileURL } from 'node:url'

export function importFile(file: string): Promise<Record<string, unknown>> {
  const { href } = pathToFileURL(file)
  register('./import-hooks.js', import.meta.url, { data: href })
  return import(href)
}

/** Node gives the place of a module's syntax error only as it dies of it, so another process has to. */
export function placeOfSyntaxError(file: string): { url: string; line: number } | undefined {
  const script = 'await (await import(process.argv[1])).importFile(process.argv[2])'
  const { stderr } = spawnSync(process.execPath, ['--input-type=module', '-e', script, import.meta.url, file], {
    encoding: 'utf8',
    timeout: 10_000
  })
  const [, url, line] = /^(file:.+):(\d+)$/m.exec(stderr) ?? []
  return url === undefined ? undefined : { url, line: Number(line) }
}
