import { CHUNKS_PER_STREAM } from '../harness/chunks.js'
import { comparison } from './comparison.js'

export const stream = comparison(['reach', 'grpc'], {
  stream: {
    label: 'chunks of 50 B, one stream',
    load: { operation: 'stream', payload: 'text', size: 50, inFlight: 1, itemsPerCall: CHUNKS_PER_STREAM },
    must: { text: 'level with grpc-js', grpc: 1 },
    goal: { text: '2x grpc-js', grpc: 2 }
  }
})
