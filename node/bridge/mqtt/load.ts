/** The MQTT client is an optional peer dependency. */
import { createRequire } from 'node:module'
import { UsageError } from '../../failure.ts'

export async function loadMqttBridge() {
  try {
    createRequire(import.meta.url).resolve('mqtt')
  } catch (cause) {
    const advice = 'Install it beside agent-reach: npm install mqtt@5 (with --global, if reach was installed so).'
    throw new UsageError(`The MQTT bridge needs the package "mqtt". ${advice}`, { cause })
  }
  return (await import('./connect.ts')).connect
}
