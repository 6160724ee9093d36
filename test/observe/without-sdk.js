// For `node --import`: the optional OpenTelemetry packages are not installed.
import { register } from 'node:module'
import { isMainThread } from 'node:worker_threads'

if (isMainThread) register(import.meta.url)

export function resolve(specifier, context, next) {
  return next(/^@opentelemetry\/(?!api$)/.test(specifier) ? `${specifier}-absent` : specifier, context)
}
