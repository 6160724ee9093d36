import { createRequire } from 'node:module'
import { dirname } from 'node:path'

const load = createRequire(import.meta.url)

export const { version: VERSION } = load('agent-reach/package.json') as { version: string }
export const PACKAGE_FOLDER = dirname(load.resolve('agent-reach/package.json'))
