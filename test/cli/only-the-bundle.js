// For `node --import`: fails a run that loads the library from its separate files.
import { register } from 'node:module'
import { isMainThread } from 'node:worker_threads'

if (isMainThread) register(import.meta.url)

export function load(url, context, next) {
  if (/\/dist\/(?!node\/(?:main|run-short|terminal)\.js)/.test(url)) throw new Error(`${url} is not in the bundle`)
  return next(url, context)
}
