/** Bearer tokens and signing secrets: given outright, or kept in a private file that is followed as it changes. */
import { randomBytes } from 'node:crypto'
import { existsSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { homeFolder, writePrivateFile } from 'agent-reach/admin'
import { codeOf, messageOf, UsageError } from '../failure.ts'
import { readTextFile } from '../common/read-text.ts'
import { TOKEN, TOKEN_RULE, WEBHOOK_SECRET, WEBHOOK_SECRET_RULE, type HttpSettings } from './settings.ts'

const READ_EVERY_MS = 1000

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
  warn(this: void, message: string): void
}

export class Secrets {
  /** All that are valid now. */
  current: readonly string[] = []
  /** Why there are none. */
  fault: string | undefined
  readonly file: string | undefined
  private readonly kind: Kind
  private readonly host: SecretsHost
  private refreshing: Promise<void> | undefined
  private timer: NodeJS.Timeout | undefined

  private constructor(kind: Kind, given: string | undefined, named: string | undefined, host: SecretsHost) {
    this.kind = kind
    this.host = host
    if (given === undefined) this.file = resolve(named ?? join(homeFolder(host), kind.fileName))
    else this.current = [given]
  }

  static tokens({ token, tokenFile }: Pick<HttpSettings, 'token' | 'tokenFile'>, host: SecretsHost): Promise<Secrets> {
    return new Secrets(BEARER, token, tokenFile, host).open(true)
  }

  /** A node that may never post need not have a home that it can write to. */
  static forWebhooks(
    { webhookSecret, webhookSecretFile }: Pick<HttpSettings, 'webhookSecret' | 'webhookSecretFile'>,
    host: SecretsHost,
    { isNeeded = true } = {}
  ): Promise<Secrets> {
    return new Secrets(SIGNING, webhookSecret, webhookSecretFile, host).open(
      isNeeded || webhookSecretFile !== undefined
    )
  }

  /** Resolves once the file has been read as it is now. */
  async refresh(): Promise<void> {
    await this.refreshing
    await (this.refreshing ??= this.load(this.host.warn).finally(() => (this.refreshing = undefined)))
  }

  close(): void {
    clearInterval(this.timer)
  }

  private async open(isNeeded: boolean): Promise<this> {
    await this.load(() => {})
    if (isNeeded && this.fault) throw new UsageError(this.fault)
    // Unlike a watch, this misses no way of replacing a file, such as the links that Kubernetes swaps.
    if (this.file) this.timer = setInterval(() => void this.refresh(), READ_EVERY_MS).unref()
    return this
  }

  /** A file that has become unusable leaves no secret valid, since the change may have been meant to withdraw one. */
  private async load(warn: SecretsHost['warn']): Promise<void> {
    if (this.file === undefined) return
    try {
      this.current = await this.read(this.file)
      this.fault = undefined
    } catch (error) {
      // A process that is out of file descriptors has learnt nothing about the file.
      if (this.current.length > 0 && /^E[MN]FILE$/.test(codeOf((error as Error).cause))) return
      this.current = []
      if (this.fault !== messageOf(error)) warn((this.fault = messageOf(error)))
    }
  }

  private async read(file: string): Promise<string[]> {
    const { noun, pattern, rule } = this.kind
    if (!existsSync(file)) {
      await writePrivateFile(file, `${this.kind.generate()}\n`, { replace: false }).catch((cause: unknown) => {
        throw new UsageError(`Cannot make the ${noun} file "${file}": ${codeOf(cause)}.`, { cause })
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
