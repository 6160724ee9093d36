/** An entry of `bridges.mqtt` in reach.yaml. */
import { capabilityNameSchema } from 'agent-reach'
import { z } from 'zod'
import { durationUpTo } from '../../config/values.ts'
import { capabilityWith } from '../../provide/config.ts'
import { commonKeys } from '../settings.ts'

const FORMATS = ['json', 'text', 'bytes'] as const
export type Format = (typeof FORMATS)[number]

const topic = z
  .string()
  .max(1024)
  .regex(/^[^\p{Cc}+#]+$/u, 'expected a topic, with no + or #')
const filter = z
  .string()
  .min(1)
  .max(1024)
  .regex(/^(([^\p{Cc}+#/]*|\+)\/)*([^\p{Cc}+#/]*|\+|#)$/u, 'expected + only as a whole level, and # only as the last')
/** It may be a partner's. */
const calledName = z
  .string()
  .refine(
    (name) => capabilityNameSchema.safeParse(name.replace(/^[^/]+\//, '')).success,
    "expected a capability's name"
  )
const file = z.string().min(1).optional()

const feedSchema = z.strictObject({
  topic: filter.describe('A topic filter. Each message on it becomes a task.'),
  capability: calledName.describe('Where the tasks go.'),
  format: z.enum(FORMATS).default('json').describe('How a payload is read.'),
  withTopic: z.boolean().default(false).describe('The input is { topic, payload }, in place of the payload.'),
  ordered: z.boolean().default(false).describe('The tasks of one topic run one at a time, in order.'),
  keyField: z.string().optional().describe('A field of the payload that identifies it, so that a repeat runs once.'),
  timeout: durationUpTo('20d').optional().describe("Each task's deadline. Defaults to 24h.")
})

const workerKeys = {
  topic: topic.describe('Each job is published here.'),
  format: z
    .enum([...FORMATS, 'messages'])
    .default('json')
    .describe('What the worker reads and writes.'),
  replyWithin: durationUpTo('20d').optional().describe('A worker that is silent for this long counts as lost.')
}

export const mqttSettingsSchema = z
  .strictObject({
    url: z
      .url({ protocol: /^(mqtt|ws)s?$/, error: 'expected a URL that begins with mqtt://, mqtts://, ws:// or wss://' })
      .describe('The broker.'),
    username: z.string().optional().describe('For the broker.'),
    passwordFile: file.describe('A file that holds the password.'),
    ca: file.describe("A PEM file of the authorities that may sign the broker's certificate."),
    cert: file.describe("A PEM file with the bridge's own certificate."),
    key: file.describe("A PEM file with that certificate's key."),
    clientId: z.string().min(1).max(200).optional().describe('Begins the id of each connection. Defaults to reach.'),
    replyTopic: topic.default('reach/jobs').describe("What the topics of workers' replies begin with."),
    feeds: z.array(feedSchema).default([]).describe('Topics whose messages become tasks.'),
    capabilities: z
      .record(capabilityNameSchema, capabilityWith(workerKeys))
      .default({})
      .describe('What MQTT workers provide, by name.'),
    ...commonKeys
  })
  .superRefine(({ feeds, capabilities }, context) => {
    if (feeds.length + Object.keys(capabilities).length === 0) context.addIssue('expected `feeds` or `capabilities`')
    if (new Set(feeds.map((feed) => `${feed.capability} ${feed.topic}`)).size < feeds.length)
      context.addIssue({ code: 'custom', path: ['feeds'], message: 'expected each topic and capability only once' })
  })

export type MqttSettings = z.output<typeof mqttSettingsSchema>
export type FeedSettings = z.output<typeof feedSchema>
export type WorkerSettings = z.output<z.ZodObject<typeof workerKeys>>
