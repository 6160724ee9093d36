// Inputs and options that the echo suite leaves out, so that tuning for one shape cannot hide a slow path.
import { LARGEST } from '../harness/payloads.js'
import { comparison, everywhere } from './comparison.js'
import { smallLoad } from './echo.js'

const bytes = { operation: 'bytes', payload: 'bytes' }
const rows = { payload: 'objects', size: 10, inFlight: 64 }

export const inputs = {
  tiny: { label: '10 B x 64', load: { ...smallLoad, size: 10 } },
  deep: { label: 'objects 24 deep x 64', load: { payload: 'deep', size: 24, inFlight: 64 } },
  numbers: { label: '10,000 floats x 16', load: { payload: 'numbers', size: 10_000, inFlight: 16 } },
  objects: { label: '1,000 small objects x 16', load: { payload: 'objects', size: 1000, inFlight: 16 } },
  chinese: { label: '16 KB of Chinese x 16', load: { payload: 'chinese', size: 16 * 1024, inFlight: 16 } },
  bytes: { label: '64 KB of bytes x 16', load: { ...bytes, size: 65_536, inFlight: 16 } },
  'huge-text': { label: '16 MiB of text x 1', load: { payload: 'text', size: LARGEST, inFlight: 1 } },
  'huge-bytes': { label: '16 MiB of bytes x 1', load: { ...bytes, size: LARGEST, inFlight: 1 } }
}

export const shapes = comparison(
  ['reach', 'nats'],
  {
    ...inputs,
    // The baseline for the two that follow.
    plain: { label: '10 small objects x 64', load: rows },
    'json-schema': { label: 'the same, with a JSON Schema', load: { ...rows, operation: 'jsonSchema' } },
    zod: { label: 'the same, with a zod schema', load: { ...rows, operation: 'zod' } },
    // Last, because the store's compaction would weigh on whatever came next.
    keyed: { label: '256 B x 64, keyed (JetStream, with ids)', load: { ...smallLoad, operation: 'keyed' } }
  },
  { settingsFor: everywhere({ validates: true, queue: true }), share: 0.3 }
)
