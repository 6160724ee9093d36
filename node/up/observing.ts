/** The settings for logs and for OTLP. */
import { z } from 'zod'
import { LOG_LEVELS } from './log.ts'

export const logSchema = z
  .strictObject({
    format: z.enum(['text', 'json']).default('text').describe('Lines for a person, or one JSON object a line.'),
    level: z.enum(LOG_LEVELS).default('info').describe('With debug, every call and job gets a line.')
  })
  .prefault({})
  .describe('The log on standard error.')

export const otlpSchema = z
  .url({ protocol: /^https?$/, error: "expected a collector's address, as in http://localhost:4318" })
  .optional()
  .describe('An OTLP/HTTP collector to export spans to. Defaults to OTEL_EXPORTER_OTLP_ENDPOINT.')
