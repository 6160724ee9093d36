/** Bearer tokens and signing secrets: given outright, or kept in a private file that is followed as it changes. */
import { randomBytes } from 'node:crypto'
import { existsSync, unwatchFile, watchFile } from 'node:fs'
import { join, resolve } from 'node:path'
import { homeFolder, writePrivateFile } from 'agent-reach/admin'
import { messageOf, UsageError } from '../failure.ts'
import { readTextFile } from '../read-text.ts'
import { TOKEN, TOKEN_RULE, WEBHOOK_SECRET, WEBHOOK_SECRET_RULE, type HttpSettings } from './settings.ts'

const WATCH_INTERVAL_MS = 1000

interface Kind {
  noun: string
  fileName: string
  pattern: RegExp
  rule: string
  generate(): string
}

const BEARER: Kind = {
  noun: 'token',
  fileName: 'http-token',
  pattern: TOKEN,
  rule: TOKEN_RULE,
  generate: () => `reach_${randomBytes(32).toString('base64url')}`
}

const SIGNING: Kind = {
  noun: 'webhook secret',
  fileName: 'webhook-secret',
  pattern: WEBHOOK_SECRET,
  rule: WEBHOOK_SECRET_RULE,
  generate: () => `whsec_${randomBytes(32).toString('base64')}`
}

export interface SecretsHost {
  /** Defaults to `REACH_HOME`, or else `~/.reach`. */
  home?: string | undefined
  warn(message: string): void
}

export class Secrets {
  /** All that are valid now. A change replaces the array. */
  current: readonly string[] = []
  readonly file: string | undefined
  private readonly kind: Kind
  private readonly host: SecretsHost
  private refreshing: Promise<void> | undefined
  private lastFault: string | undefined
  private readonly onChange = () => void this.refresh()

  private constructor(kind: Kind, file: string | undefined, host: SecretsHost) {
    this.kind = kind
    this.file = file
    this.host = host
  }

  static tokens({ token, tokenFile }: Pick<HttpSettings, 'token' | 'tokenFile'>, host: SecretsHost): Promise<Secrets> {
    return Secrets.open(BEARER, token, tokenFile, host)
  }

  static forWebhooks(
    { webhookSecret, webhookSecretFile }: Pick<HttpSettings, 'webhookSecret' | 'webhookSecretFile'>,
    host: SecretsHost
  ): Promise<Secrets> {
    return Secrets.open(SIGNING, webhookSecret, webhookSecretFile, host)
  }

  private static async open(kind: Kind, given: string | undefined, named: string | undefined, host: SecretsHost) {
    if (given !== undefined) return Object.assign(new Secrets(kind, undefined, host), { current: [given] })
    const file = resolve(named ?? join(homeFolder(host), kind.fileName))
    const secrets = new Secrets(kind, file, host)
    secrets.current = await secrets.read(file)
    // Polling also sees the swap of a symbolic link, which is how Kubernetes updates a mounted secret.
    watchFile(file, { interval: WATCH_INTERVAL_MS, persistent: false }, secrets.onChange)
    return secrets
  }

  /** A file that has become unusable leaves no secret valid, since the change may have been meant to withdraw one. */
  refresh(): Promise<void> {
    if (this.file === undefined) return Promise.resolve()
    return (this.refreshing ??= this.read(this.file)
      .catch((error: unknown) => {
        if (this.lastFault !== messageOf(error)) this.host.warn((this.lastFault = messageOf(error)))
        return []
      })
      .then((found) => {
        if (found.length > 0) this.lastFault = undefined
        this.current = found
        this.refreshing = undefined
      }))
  }

  close(): void {
    if (this.file !== undefined) unwatchFile(this.file, this.onChange)
  }

  private async read(file: string): Promise<string[]> {
    const { noun, pattern, rule } = this.kind
    if (!existsSync(file)) {
      await writePrivateFile(file, `${this.kind.generate()}\n`, { replace: false }).catch((cause: unknown) => {
        throw new UsageError(`Cannot make the ${noun} file "${file}": ${messageOf(cause)}.`, { cause })
      })
    }
    const lines = (await readTextFile(file)).split(/\r\n?|\n/).map((line) => line.trim())
    const wrong = lines.findIndex((line) => line !== '' && !pattern.test(line))
    if (wrong >= 0) throw new UsageError(`Line ${wrong + 1} of "${file}" is not a ${noun}: expected ${rule}.`)
    const found = lines.filter((line) => line !== '')
    if (found.length === 0) throw new UsageError(`"${file}" holds no ${noun}. Delete it to have one made.`)
    return found
  }
}
