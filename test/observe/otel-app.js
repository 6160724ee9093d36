// An application with spans of its own. It prints all spans, each with the name of its parent.
import { trace } from '@opentelemetry/api'
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import { createNode } from 'agent-reach'

const exporter = new InMemorySpanExporter()
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register()
const within = (name, work) => trace.getTracer('app').startActiveSpan(name, (span) => work().finally(() => span.end()))

const [desk, back] = [await createNode({ name: 'desk' }), await createNode({ name: 'back' })]
back.provide('outer', (_, ctx) => within('query', async () => (await ctx.send('inner')).result()))
desk.provide('inner', (_, ctx) => ctx.traceId)
back.provide('bad', () => Promise.reject(new Error('hunter2')))
const traceId = await within('request', () => desk.call('outer'))
const failed = await desk.call('bad').catch((error) => error.traceId)
await Promise.all([desk.close(), back.close()])

const spans = exporter.getFinishedSpans()
const label = (span) => span && `${span.attributes['reach.kind'] ?? 'own'} ${span.name}`
const parentOf = (span) => spans.find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId)
const tree = (id) =>
  Object.fromEntries(
    spans
      .filter((span) => span.spanContext().traceId === id)
      .map((span) => [label(span), label(parentOf(span)) ?? null])
  )
const said = spans.map(({ attributes, events, status }) => ({ attributes, events, status }))
console.log(JSON.stringify({ joined: tree(traceId), failed: tree(failed), said }))
