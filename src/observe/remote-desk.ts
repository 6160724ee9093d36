/** Answers for other nodes' tasks, by asking the node that a task's id names. */
import type { DeadLetter, TaskStatus } from '../api.ts'
import type { Caller } from '../delivery/calling/caller.ts'
import type { Bookmark, TaskDesk, UpdatePage } from '../delivery/tasks/task-desk.ts'
import { idPrefixOf } from '../delivery/tasks/task-record.ts'
import type { Entry } from '../discovery/catalog.ts'
import { libraryError, ReachError } from '../protocol/errors.ts'
import { defaults, MINUTE, SECOND } from '../protocol/limits.ts'
import { originalOf } from './relayed-errors.ts'
import { LONGEST_WAIT_MS } from './task-schemas.ts'

/** How long a wait outlasts the absence of a node that has answered before. */
const RESTART_PATIENCE_MS = 5 * MINUTE
const ACTION_TIMEOUT_MS = 15 * SECOND
const LOOK_AGAIN_MS = 100
const WAIT_AGAIN_MS = 500
const ABSENCE_CODES = new Set(['UNREACHABLE', 'NO_PROVIDER', 'DEADLINE', 'BUSY'])

/** `read` and `wait` are safe to repeat. A `change` is repeated only if it certainly was not made. */
type Kind = 'read' | 'wait' | 'change'
type Query = { id: string } & Record<string, unknown>

export class RemoteDesk implements TaskDesk {
  private readonly caller: Caller
  private readonly closing: AbortSignal
  private readonly owners = new Map<string, { entry: Entry; heardAt: number }>()
  /** One for each call under way, so that a long wait does not use up a closing node's grace. */
  private readonly waits = new Set<AbortController>()

  constructor(caller: Caller, closing: AbortSignal) {
    this.caller = caller
    this.closing = closing
    closing.addEventListener('abort', () => this.waits.forEach((wait) => wait.abort()))
  }

  status(id: string): Promise<TaskStatus> {
    return this.ask('read', 'reach.task.status', { id })
  }

  async accepted(id: string, signal?: AbortSignal): Promise<void> {
    await this.waitFor('accepted', { id }, signal)
  }

  result(id: string, signal?: AbortSignal): Promise<unknown> {
    return this.waitFor('result', { id }, signal)
  }

  updates(id: string, bookmark: Bookmark, signal?: AbortSignal): Promise<UpdatePage> {
    return this.waitFor('updates', { id, ...bookmark }, signal)
  }

  async answer(id: string, value: unknown, question?: string): Promise<void> {
    await this.ask('change', 'reach.task.answer', { id, value, question })
  }

  cancel(id: string): Promise<TaskStatus> {
    return this.ask('change', 'reach.task.cancel', { id })
  }

  inspect(id: string): Promise<DeadLetter> {
    return this.ask('read', 'reach.dead.inspect', { id })
  }

  async replay(id: string, force: boolean): Promise<void> {
    await this.ask('change', 'reach.dead.replay', { id, force })
  }

  async discard(id: string): Promise<void> {
    await this.ask('change', 'reach.dead.discard', { id })
  }

  private async waitFor<T>(until: string, query: Query, signal: AbortSignal | undefined): Promise<T> {
    // The first round does not wait, so that a node that then stops is known to have been there.
    for (let waitMs = 0; ; waitMs = LONGEST_WAIT_MS) {
      if (await this.ask('wait', 'reach.task.wait', { ...query, until, waitMs }, signal)) break
      if (waitMs > 0) await this.pause(WAIT_AGAIN_MS)
    }
    return this.ask('wait', `reach.task.${until}`, query, signal)
  }

  private async ask<T>(kind: Kind, action: string, query: Query, signal?: AbortSignal): Promise<T> {
    const { clock } = this.caller.node
    const startedAt = clock.now()
    for (;;) {
      this.throwIfEnded(query.id, signal)
      const owner = this.ownerOf(query.id)
      let absence: ReachError | undefined
      try {
        if (owner?.listed) return await this.call(owner, action, query, signal)
      } catch (error) {
        this.throwIfEnded(query.id, signal)
        if (!(error instanceof ReachError)) throw error
        const original = originalOf(error)
        if (original || !ABSENCE_CODES.has(error.code)) throw original ?? error
        if (kind === 'change' && error.outcome !== 'not-run') throw error
        absence = error
      }
      const heardAt = (kind === 'wait' && owner ? this.owners.get(owner.id)?.heardAt : undefined) ?? -Infinity
      if (clock.now() >= Math.max(startedAt + defaults.waitForProviderMs, heardAt + RESTART_PATIENCE_MS))
        throw this.notRunning(query.id, owner, absence)
      await this.pause(clock.now() - startedAt < defaults.waitForProviderMs ? LOOK_AGAIN_MS : WAIT_AGAIN_MS)
    }
  }

  private async call<T>(owner: Entry, action: string, query: Query, signal: AbortSignal | undefined): Promise<T> {
    const wait = new AbortController()
    const abort = () => wait.abort()
    this.waits.add(wait)
    signal?.addEventListener('abort', abort)
    try {
      const timeoutMs = ACTION_TIMEOUT_MS + Number(query.waitMs ?? 0)
      const answer = await this.caller.call(action, query, { to: owner.id, timeoutMs, signal: wait.signal })
      this.remember(owner)
      return answer
    } finally {
      this.waits.delete(wait)
      signal?.removeEventListener('abort', abort)
    }
  }

  private remember(entry: Entry): void {
    const now = this.caller.node.clock.now()
    for (const [id, { heardAt }] of this.owners) if (now - heardAt > RESTART_PATIENCE_MS) this.owners.delete(id)
    this.owners.set(entry.id, { entry, heardAt: now })
  }

  /** A node that has answered is tried first, which saves hashing the whole catalog for every page of updates. */
  private ownerOf(id: string): Entry | undefined {
    const { catalog } = this.caller.discovery
    const isOwner = (entry: Entry) => id.startsWith(idPrefixOf(entry.id))
    const known = Array.from(this.owners.values(), ({ entry }) => entry).find(isOwner)
    return known ? (catalog.get(known.id) ?? known) : [...catalog.all()].find(isOwner)
  }

  private throwIfEnded(id: string, signal: AbortSignal | undefined): void {
    signal?.throwIfAborted()
    if (this.closing.aborted)
      throw libraryError('CLOSED', `This node has been closed, and asks no more about the task ${id}.`, {
        outcome: 'unknown'
      })
  }

  /** The outcome is the task's, of which nothing is known. */
  private notRunning(id: string, owner: Entry | undefined, cause: ReachError | undefined): ReachError {
    const fault = owner
      ? `The task ${id} is kept by "${owner.manifest.author.agent}" (${owner.id}), which is not running or cannot be reached.`
      : `No running node has the task ${id}. Either the id is wrong, or the node that sent it is not running.`
    const advice = 'Start that node again with its data folder.'
    const message = `${fault} ${advice} ${this.caller.discovery.describeIsolation()}`.trim()
    return libraryError(owner ? 'UNREACHABLE' : 'NO_SUCH_TASK', message, { outcome: 'unknown', cause })
  }

  private pause(ms: number): Promise<void> {
    return new Promise((resolve) => this.caller.node.clock.after(ms, resolve))
  }
}
