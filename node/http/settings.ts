/** The HTTP API's settings. This file loads no server code. */
import { z } from 'zod'

export const WEBHOOK_SECRET = /^whsec_[A-Za-z0-9+/]{32,}={0,2}$/
/** A placeholder that nothing filled in, such as `${TOKEN}`, would be a token that anyone could guess. */
export const TOKEN = /^(?!\$\{.*\}$|\$\(.*\)$|\$[A-Z_]+$|\{\{.*\}\}$|<.*>$)[!-~]{16,1024}$/
export const TOKEN_RULE = 'at least 16 ASCII characters with no spaces, and not a placeholder such as ${NAME}'
export const WEBHOOK_SECRET_RULE = '"whsec_", then at least 24 bytes in base64'

const ADDRESS = /^(?:(?:\[(?<v6>[0-9a-fA-F:.]+)\]|(?<name>[\w.-]*)):)?(?<port>\d{1,5})$/

/** A port alone means loopback. */
export function splitAddress(address: string | number): { host: string; port: number } | undefined {
  const { v6, name, port } = ADDRESS.exec(String(address))?.groups ?? {}
  return Number(port) < 2 ** 16 ? { host: v6 ?? (name || '127.0.0.1'), port: Number(port) } : undefined
}

const NOT_AN_ADDRESS = 'expected a port, or host:port as in 127.0.0.1:7780'
const address = z.union([z.string(), z.int()], NOT_AN_ADDRESS).refine((given) => splitAddress(given), NOT_AN_ADDRESS)

const isOrigin = (text: string) => /^https?:\/\/[^/?#@*]+\/?$/i.test(text) && URL.canParse(text)
const origins = z.array(z.string().refine(isOrigin, 'expected an origin with no path, as in https://app.example.com'))
const hostName = z
  .string()
  .regex(/^([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d+)?$/, 'expected a host name, as in billing.internal')
const file = z.string().min(1)

export const httpSettingsSchema = z.strictObject({
  listen: address.default('127.0.0.1:7780').describe('Where the API listens: host:port, or a port on loopback.'),
  healthListen: address.optional().describe('A second address, which serves only /healthz and /readyz.'),
  healthMetrics: z.boolean().default(false).describe('Serve /metrics at `healthListen` too, with no token.'),
  token: z.string().trim().regex(TOKEN, `expected ${TOKEN_RULE}`).optional().describe('The bearer token.'),
  tokenFile: file
    .optional()
    .describe('A file of bearer tokens, one a line, made if missing. Defaults to http-token in the home.'),
  hosts: z.array(hostName).default([]).describe('The Host headers to accept, besides loopback and `listen`.'),
  origins: origins.default([]).describe('The web pages that may use the API, besides its own.'),
  callbackOrigins: origins.default([]).describe('Where results may be posted, besides loopback.'),
  webhookSecret: z
    .string()
    .trim()
    .regex(WEBHOOK_SECRET, `expected ${WEBHOOK_SECRET_RULE}`)
    .optional()
    .describe('The secret that signs posts.'),
  webhookSecretFile: file
    .optional()
    .describe('A file of secrets that sign posts, one a line, made if missing. Defaults to webhook-secret in the home.')
})

export type HttpSettingsInput = z.input<typeof httpSettingsSchema>
export type HttpSettings = z.output<typeof httpSettingsSchema>
