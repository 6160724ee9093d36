/** Exports the sidecar's spans. The SDK is an optional peer dependency, and reads the other OTEL_* variables itself. */
import { messageOf, UsageError } from '../failure.ts'
import { log } from './log.ts'

const INSTALL =
  'npm install @opentelemetry/sdk-trace-node@2 @opentelemetry/resources@2 @opentelemetry/exporter-trace-otlp-proto@0.223'
const LAST_EXPORT_MS = 2000

export interface Otlp {
  /** Sends what is left, unless the collector is too slow. */
  close(): Promise<void>
}

function loadSdk() {
  return Promise.all([
    import('@opentelemetry/sdk-trace-node'),
    import('@opentelemetry/resources'),
    import('@opentelemetry/exporter-trace-otlp-proto')
  ])
}

/** Call before the node is made. The variables are often set for a whole pod, so they alone cannot fail a start. */
export async function startOtlp(endpoint: string | undefined, agent: string): Promise<Otlp | undefined> {
  const { OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, OTEL_SDK_DISABLED } = process.env
  const isAmbient = (OTEL_EXPORTER_OTLP_ENDPOINT || OTEL_EXPORTER_OTLP_TRACES_ENDPOINT) && OTEL_SDK_DISABLED !== 'true'
  if (endpoint === undefined && !isAmbient) return undefined
  const sdk = await loadSdk().catch((cause: NodeJS.ErrnoException) => {
    if (cause.code !== 'ERR_MODULE_NOT_FOUND') throw cause
    const message = `Exporting spans needs the OpenTelemetry SDK. Run: ${INSTALL}`
    if (endpoint !== undefined) throw new UsageError(message, { cause })
    return log(`warning: ${message}`)
  })
  if (!sdk) return undefined
  const [{ BatchSpanProcessor, NodeTracerProvider }, resources, { OTLPTraceExporter }] = sdk
  const url = endpoint?.replace(/\/*(?:\/v1\/traces)?$/, '/v1/traces')
  const exporter = new OTLPTraceExporter(url === undefined ? {} : { url })
  let isFailing = false
  const reporting: Pick<typeof exporter, 'export' | 'shutdown'> = {
    shutdown: () => exporter.shutdown(),
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        const { error } = result
        if (error && !isFailing) log(`warning: Spans are not reaching the collector: ${messageOf(error)}`)
        isFailing = error !== undefined
        done(result)
      })
  }
  const provider = new NodeTracerProvider({
    resource: resources
      .resourceFromAttributes({ 'service.name': agent })
      .merge(resources.detectResources({ detectors: [resources.envDetector] })),
    spanProcessors: [new BatchSpanProcessor(reporting)]
  })
  provider.register()
  return {
    close: () =>
      new Promise((resolve) => {
        setTimeout(resolve, LAST_EXPORT_MS).unref()
        provider.shutdown().then(resolve, () => resolve())
      })
  }
}
