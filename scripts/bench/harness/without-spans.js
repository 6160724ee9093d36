// For `node --import`.
import assert from 'node:assert/strict'
import { register } from 'node:module'

register('./bare-span.js', import.meta.url)
assert.ok((await import('../../../dist/src/observe/traces/span.js')).Span.isBare, 'the spans were not replaced')
