/** The HTTP API of an operator's node, with the dashboard's page and routes added. */
import { randomBytes, timingSafeEqual } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { ReachNode } from 'agent-reach'
import { homeFolder } from 'agent-reach/admin'
import { z } from 'zod'
import type { HttpApi } from '../http/api.ts'
import { HttpProblem } from '../http/problems.ts'
import { checked } from '../http/requests.ts'
import { serveHttp } from '../http/server.ts'
import { readTextFile } from '../common/read-text.ts'
import { liveRoute } from './live.ts'

export const LINK_MINUTES = 10

export interface DashboardOptions {
  listen: string | number
  hosts?: string[] | undefined
  origins?: string[] | undefined
  tokenFile?: string | undefined
  home?: string | undefined
}

export interface Dashboard {
  readonly url: string
  readonly tokenFile: string
  /** A link that signs one browser in. It ends any link before it. */
  newLink(): string
  close(): Promise<void>
}

const FILES = [
  ['/', 'index.html', 'text/html'],
  ['/main.js', 'main.js', 'text/javascript'],
  ['/main.css', 'main.css', 'text/css'],
  ['/icon.svg', 'icon.svg', 'image/svg+xml']
] as const

const HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-store'
}

/** The files hold nothing of the team, so they need no token. */
async function pageRoutes({ app }: HttpApi): Promise<void> {
  app.addHook('onSend', (_request, reply, payload, done) => {
    void reply.headers(HEADERS)
    done(null, payload)
  })
  for (const [path, name, type] of FILES) {
    const content = await readFile(new URL(`page/${name}`, import.meta.url))
    app.get(path, { config: { access: 'public' } }, (_request, reply) =>
      reply.type(`${type}; charset=utf-8`).send(content)
    )
  }
}

const CODE_BYTES = 16
const signInSchema = z.strictObject({ code: z.string() })

/** A link holds a code that works once, so that the token is in no terminal and no browser's history. */
class Links {
  private open: { code: Buffer; endsAt: number } | undefined

  next(): string {
    this.open = { code: randomBytes(CODE_BYTES), endsAt: performance.now() + LINK_MINUTES * 60_000 }
    return this.open.code.toString('base64url')
  }

  useUp(text: string): boolean {
    const [given, { open }] = [Buffer.from(text, 'base64url'), this]
    if (!open || performance.now() > open.endsAt) return false
    if (given.length !== CODE_BYTES || !timingSafeEqual(given, open.code)) return false
    this.open = undefined
    return true
  }
}

function signInRoute({ app }: HttpApi, links: Links, tokenFile: string): void {
  app.post('/dashboard/sign-in', { config: { access: 'public' }, bodyLimit: 1024 }, async ({ body }) => {
    if (!links.useUp(checked(signInSchema, body).code))
      throw new HttpProblem(
        401,
        'UNAUTHORIZED',
        `A link works once, within ${LINK_MINUTES} minutes. This one is spent.`
      )
    return { token: /\S+/.exec(await readTextFile(tokenFile))?.[0] }
  })
}

export async function serveDashboard(node: ReachNode, options: DashboardOptions): Promise<Dashboard> {
  // Agents hold the home's `http-token`, which must not make operators of them.
  const { listen, hosts, origins, home, tokenFile = join(homeFolder({ home }), 'dashboard-token') } = options
  const links = new Links()
  const modules = [pageRoutes, liveRoute, (api: HttpApi) => signInRoute(api, links, tokenFile)]
  const server = await serveHttp(node, { listen, hosts, origins, tokenFile }, { home, modules })
  return {
    url: server.url,
    tokenFile: server.tokenFile!,
    newLink: () => `${server.url}/#code=${links.next()}`,
    close: () => server.close()
  }
}
