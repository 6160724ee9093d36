/** The `bridges` section of reach.yaml. A kind's code, and its SDK, is loaded only when one is set up. */
import { z } from 'zod'
import { a2aSettingsSchema } from './a2a/settings.ts'
import type { Connect } from './bridge.ts'
import { mcpBridgeSchema } from './mcp/settings.ts'
import { loadMqttBridge } from './mqtt/load.ts'
import { mqttSettingsSchema } from './mqtt/settings.ts'
import { bridgeName } from './settings.ts'

const byName = <Schema extends z.ZodType>(schema: Schema, description: string) =>
  z.record(bridgeName, schema).optional().describe(description)

export const bridgesSchema = z
  .strictObject({
    mcp: byName(mcpBridgeSchema, 'MCP servers whose tools become capabilities, by name.'),
    a2a: byName(a2aSettingsSchema, 'A2A agents whose skills become capabilities, by name.'),
    mqtt: byName(mqttSettingsSchema, 'MQTT brokers whose topics feed or serve capabilities, by name.')
  })
  .describe('Servers and agents of other protocols that this node joins to the team.')

export type BridgesSettings = z.output<typeof bridgesSchema>
export type Kind = keyof BridgesSettings

/** A loader that throws fails the start or the reload, and is not tried again. */
export const LOADERS: { [K in Kind]-?: () => Promise<Connect<NonNullable<BridgesSettings[K]>[string]>> } = {
  mcp: async () => (await import('./mcp/connect.ts')).connect,
  a2a: async () => (await import('./a2a/connect.ts')).connect,
  mqtt: loadMqttBridge
}
