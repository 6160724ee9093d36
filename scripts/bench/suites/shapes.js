// Inputs and options that the echo suite leaves out, so that tuning for one shape cannot hide a slow path.
import { comparison } from './comparison.js'
import { smallLoad } from './echo.js'

export const shapes = comparison(['reach', 'nats'], {
  tiny: { label: '10 B x 64', load: { ...smallLoad, size: 10 } },
  deep: { label: 'objects 24 deep x 64', load: { payload: 'deep', size: 24, inFlight: 64 } },
  numbers: { label: '10,000 floats x 16', load: { payload: 'numbers', size: 10_000, inFlight: 16 } },
  objects: { label: '1,000 small objects x 16', load: { payload: 'objects', size: 1000, inFlight: 16 } },
  chinese: { label: '16 KB of Chinese x 16', load: { payload: 'chinese', size: 16 * 1024, inFlight: 16 } },
  bytes: { label: '64 KB of bytes x 16', load: { operation: 'bytes', payload: 'bytes', size: 65_536, inFlight: 16 } },
  huge: { label: '8 MiB x 2', load: { payload: 'text', size: 8 * 2 ** 20, inFlight: 2 } },
  // The baseline for the two that follow.
  plain: { label: '256 B x 64', load: smallLoad },
  validated: { label: '256 B x 64, JSON Schema input', load: { ...smallLoad, operation: 'validated' } },
  // Last, because the store's compaction would weigh on whatever came next.
  keyed: { label: '256 B x 64, a key per call', load: { ...smallLoad, operation: 'keyed' } }
})
