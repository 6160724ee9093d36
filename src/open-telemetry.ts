/** Mirrors a node's spans in OpenTelemetry. It is loaded only where the application has registered a tracer provider. */
import { context, isSpanContextValid, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api'
import type { Attributes, Context, SpanContext } from '@opentelemetry/api'
import type { SpanRecord } from './observe/traces/records.ts'
import { standInFor, type Span } from './observe/traces/span.ts'
import type { Joining, Telemetry } from './observe/traces/tracer.ts'
import { wordsFor } from './observe/traces/wording.ts'

const handleOf = ({ spanId, traceFlags }: SpanContext) => `${spanId}-${traceFlags.toString(16).padStart(2, '0')}`

function under(traceId: string, handle = standInFor(traceId)): Context {
  const parent = { traceId, spanId: handle.slice(0, 16), traceFlags: Number.parseInt(handle.slice(17), 16) }
  return trace.setSpanContext(ROOT_CONTEXT, { ...parent, isRemote: true })
}

function attributesOf({ capability, hop, kind }: Span): Attributes {
  return { 'rpc.system': 'agent-reach', 'rpc.method': capability, 'reach.kind': kind, 'reach.hop': hop }
}

export function openTelemetry(): Telemetry {
  const tracer = trace.getTracer('agent-reach')
  return {
    adopt(given, parent): Joining {
      const active = trace.getActiveSpan()?.spanContext()
      const traceId = parent?.traceId ?? given.traceId
      const named = parent ? parent.parentSpan : given.parentSpan
      const isJoined = active && isSpanContextValid(active) && (traceId ?? active.traceId) === active.traceId
      if (isJoined && (parent || named === undefined)) return { traceId: active.traceId, parentSpan: handleOf(active) }
      return { traceId, parentSpan: named }
    },

    rootFor(capability) {
      const root = tracer.startSpan(`send ${capability}`, { kind: SpanKind.PRODUCER }, ROOT_CONTEXT)
      root.end()
      const own = root.spanContext()
      return isSpanContextValid(own) ? { traceId: own.traceId, parentSpan: handleOf(own) } : {}
    },

    twinOf(span, parentSpan) {
      const isRoot = span.joins === undefined && span.kind !== 'job' && span.kind !== 'task'
      const above = isRoot ? ROOT_CONTEXT : under(span.traceId, parentSpan)
      const options = { kind: span.kind === 'job' ? SpanKind.SERVER : SpanKind.CLIENT, attributes: attributesOf(span) }
      const twin = tracer.startSpan(span.capability, options, above)
      const own = twin.spanContext()
      if (!isSpanContextValid(own)) return undefined
      if (isRoot) span.joins = own.traceId
      return {
        handle: handleOf(own),
        within: (work) => context.with(trace.setSpan(ROOT_CONTEXT, twin), work),
        end(record: SpanRecord) {
          if (twin.isRecording()) {
            const { id, code, date, steps } = record
            twin.setAttributes({ 'reach.id': id, 'reach.peer.agent': span.agent, 'error.type': code })
            for (const step of steps)
              twin.addEvent(step.type, { 'reach.text': wordsFor(step, record) }, new Date(date + step.ms))
            if (code !== undefined) twin.setStatus({ code: SpanStatusCode.ERROR, message: code })
          }
          twin.end()
        }
      }
    }
  }
}
