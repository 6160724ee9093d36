// Stands in for src/observe/traces/span.ts, as a module hook and as the module itself. With `tracing: false` the engine
// still fills in a span for each call and job, so that option alone would hide part of the cost.
import { callId } from '../../../dist/src/protocol/envelopes.js'

export async function resolve(specifier, context, next) {
  const found = await next(specifier, context)
  return found.url.endsWith('/observe/traces/span.js') ? { url: import.meta.url } : found
}

/** Keeps only what makes the ids, which errors and handlers need with or without traces. */
export class Span {
  static isBare = true
  task
  joins

  constructor(_kind, _capability, origin, serial) {
    this.origin = origin
    this.serial = serial
  }

  get id() {
    return this.task ?? callId(this.origin, this.serial)
  }

  get traceId() {
    return this.joins ?? this.id
  }

  get number() {
    return 0
  }

  set hop(_) {}
  set peer(_) {}
  set agent(_) {}
  set attempt(_) {}
  set capability(_) {}
  set isOfTask(_) {}
  routed() {}
  sent() {}
  acted() {}
  note() {}
}

export function standInFor() {
  throw new Error('A bare span has no traceparent.')
}
