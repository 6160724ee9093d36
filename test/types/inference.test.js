import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'

const pathTo = (relative) => fileURLToPath(new URL(relative, import.meta.url))

describe('the published types', () => {
  it('infer handlers from their schemas', () => {
    const command = [pathTo('../../node_modules/typescript/bin/tsc'), '--project', pathTo('.')]
    const { status, stdout, stderr } = spawnSync(process.execPath, command, { encoding: 'utf8' })
    assert.equal(status, 0, stdout + stderr)
  })
})
