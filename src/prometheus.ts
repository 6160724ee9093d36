/** `agent-reach/prometheus`: nodes' counters in a prom-client registry. They are read only when it is scraped. */
import { register, type Metric, type Registry, type RegistryContentType } from 'prom-client'
import type { ReachNode } from './api.ts'
import { FAMILIES, type Family } from './observe/metrics/families.ts'
import type { NodeMetrics } from './observe/metrics/schemas.ts'

type Source = Pick<ReachNode, 'metrics'>

class Collector {
  readonly nodes = new Set<Source>()
  private reading: Promise<NodeMetrics[]> | undefined

  /** A registry asks for all its metrics at once, and they share one snapshot. */
  read(): Promise<NodeMetrics[]> {
    return (this.reading ??= Promise.all(Array.from(this.nodes, (node) => node.metrics())).finally(
      () => (this.reading = undefined)
    ))
  }
}

/** prom-client's own classes cannot be set from counts kept elsewhere. A registry needs only this much of a metric. */
function metricOf({ name: given, help, type, samples }: Family, collector: Collector): Metric {
  const metric = {
    // An OpenMetrics registry takes `_total` off this.
    name: given,
    type,
    reset() {},
    async get() {
      const values = (await collector.read()).flatMap((node) =>
        samples(node).map(([labels, value, suffix]) => ({
          labels: { agent: node.agent, node: node.id, ...labels },
          value,
          metricName: metric.name + (suffix ?? '')
        }))
      )
      return { name: metric.name, help, type, aggregator: 'sum', values }
    }
  }
  return metric as unknown as Metric
}

const collectors = new WeakMap<object, Collector>()

/** Several nodes can share a registry. Returns the function that takes this one out again. */
export function registerMetrics(node: Source, registry: Registry<RegistryContentType> = register): () => void {
  const collector = collectors.get(registry) ?? new Collector()
  collectors.set(registry, collector)
  for (const family of FAMILIES)
    if (!registry.getSingleMetric(family.name)) registry.registerMetric(metricOf(family, collector))
  collector.nodes.add(node)
  return () => void collector.nodes.delete(node)
}
