/** Who may use the API: the `Host`, the `Origin` and the bearer token. */
import { timingSafeEqual } from 'node:crypto'
import type { IncomingHttpHeaders } from 'node:http'
import { HttpProblem } from './problems.ts'
import type { Secrets } from './secrets.ts'
import { splitAddress, type HttpSettings } from './settings.ts'

export const LOOPBACK_HOSTS = ['localhost', '127.0.0.1', '[::1]']

const withoutPort = (host: string) => host.toLowerCase().replace(/:\d+$/, '')
const shown = (header: string) => JSON.stringify(header.slice(0, 200))

export class Guard {
  readonly tokens: Secrets
  private readonly hosts: Set<string>
  private readonly origins: Set<string>

  constructor({ hosts, listen, origins }: HttpSettings, tokens: Secrets) {
    const { host } = splitAddress(listen)!
    this.tokens = tokens
    // Any port will do, since a forwarded one differs, and DNS rebinding gives a page no say over the name.
    this.hosts = new Set([...LOOPBACK_HOSTS, host.includes(':') ? `[${host}]` : host, ...hosts].map(withoutPort))
    this.origins = new Set(origins.map((origin) => new URL(origin).origin))
  }

  /** Refuses what a web page of someone else's could have made a browser send. */
  checkSource({ host = '', origin }: IncomingHttpHeaders): HttpProblem | undefined {
    if (!this.hosts.has(withoutPort(host))) {
      const advice = 'Use 127.0.0.1, or add the name to the setting `http.hosts` (for a dashboard, `--origin`).'
      return new HttpProblem(403, 'UNKNOWN_HOST', `This API does not answer to the Host ${shown(host)}. ${advice}`)
    }
    if (origin === undefined || origin === `http://${host}` || this.origins.has(origin)) return undefined
    const advice = 'Add it to the setting `http.origins` (for a dashboard, `--origin`).'
    return new HttpProblem(403, 'UNKNOWN_ORIGIN', `Pages from ${shown(origin)} may not use this API. ${advice}`)
  }

  hasToken({ authorization = '' }: IncomingHttpHeaders): boolean {
    if (!/^bearer /i.test(authorization)) return false
    const given = Buffer.from(authorization.slice('bearer '.length).trimStart())
    return this.tokens.current.some(
      (token) => token.length === given.length && timingSafeEqual(Buffer.from(token), given)
    )
  }

  /** Reads the token file again first, so that a new token works as soon as it is written. */
  async checkToken(headers: IncomingHttpHeaders): Promise<void> {
    if (this.hasToken(headers)) return
    if (headers.authorization !== undefined) await this.tokens.refresh()
    if (this.hasToken(headers)) return
    const fault = headers.authorization === undefined ? 'The request has no token.' : 'The token is wrong.'
    const advice = 'Send `Authorization: Bearer <token>`. `reach up` says where the token is when it starts.'
    throw new HttpProblem(401, 'UNAUTHORIZED', `${fault} ${advice}`, { 'www-authenticate': 'Bearer' })
  }
}
