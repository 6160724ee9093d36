/** One run of a node, from its start to its death. */
import type { CapabilityHandle, CapabilityOptions, Handler, ReachNode } from '../api.ts'
import type { ReachError } from '../protocol/errors.ts'
import type { Clock } from '../protocol/ports.ts'
import { checkSleep } from './arguments.ts'
import type { Backend } from './backend.ts'
import type { Life } from './history.ts'
import type { NodeProcess } from './interface.ts'
import type { Recorder } from './recorder.ts'
import { asSeenBy } from './teams.ts'
import { Witness, type Who } from './witness.ts'

export class Process {
  readonly witness: Witness
  /** What it provides now. */
  readonly provided = new Set<string>()
  /** Set once the node is up. */
  face: NodeProcess | undefined
  private readonly backend: Backend
  private readonly recorder: Recorder
  private readonly who: Who
  private readonly mourners = new Set<(cause: ReachError) => void>()
  private life: Life | undefined
  private isFrozen = false
  private isDead = false
  private waits = 0
  private letTimeStop: (() => void) | undefined

  constructor(backend: Backend, recorder: Recorder, who: Who) {
    this.backend = backend
    this.recorder = recorder
    this.who = who
    this.witness = new Witness(recorder, who, (work) => (this.isDead ? new Promise(() => {}) : this.wait(work())))
  }

  /** `close` stands in for the node's own, so that a program which closes its node is seen to stop. */
  attach(node: ReachNode, clock: Pick<Clock, 'after'>, close: ReachNode['close']): NodeProcess {
    const { witness, recorder } = this
    const life = (this.life = { ...this.who, id: node.id, startedAt: recorder.now, provided: [] })
    recorder.history.lives.push(life)
    recorder.namesById.set(node.id, this.who.node)
    witness.resolveIntent = (intent, options) => this.wait(node.resolveIntent(intent, options))
    const publish: ReachNode['publish'] = (event, value) => {
      if (!this.isDead) witness.fanOuts.publish(event, value, () => node.publish(event, value))
    }
    return (this.face = {
      ...node,
      provide: (name: string, second: CapabilityOptions<any, any> | Handler, third?: Handler) =>
        this.provide(node, life, name, second, third),
      call: (target, input, options) =>
        this.wait(
          witness.named(target, options, (capability) => witness.call({ capability, input, options }, node.call))
        ),
      notify: (capability, input, options) => {
        if (!this.isDead) witness.notify({ capability, input, options }, () => node.notify(capability, input, options))
      },
      callAll: (capability, input, options) => witness.fanOuts.callAll({ capability, input, options }, node.callAll),
      send: (target, input, options) =>
        witness.named(target, options, (capability) => witness.tasks.send({ capability, input, options }, node.send)),
      task: (id) => witness.tasks.handle(node.task(id)),
      tasks: (options) => witness.tasks.list(() => node.tasks(options)),
      deadLetters: witness.tasks.deadLetters(node.deadLetters),
      publish,
      subscribe: (event: string, second: unknown, third?: unknown) =>
        witness.fanOuts.subscribe(node, event, second, third),
      declareEvent: (event, options) => ({
        ...node.declareEvent(event, options),
        publish: (value) => publish(event, value)
      }),
      find: (query, options) => this.wait(node.find(query, options)),
      resolveIntent: witness.resolveIntent,
      metrics: () => this.wait(node.metrics()),
      drain: () => this.wait(node.drain()),
      sleep: (ms, signal) => this.wait(sleepOn(clock, ms, signal)),
      close
    })
  }

  /** For the scenario, which outlives the process: rejects if the process dies first. */
  unlessDead<T>(work: PromiseLike<T> | T): Promise<T> {
    return new Promise((resolve, reject) => {
      this.mourners.add(reject)
      void this.wait(Promise.resolve(work))
        .then(resolve, reject)
        .then(() => this.mourners.delete(reject))
    })
  }

  setFrozen(isFrozen: boolean): void {
    this.isFrozen = isFrozen
    this.reviewTime()
  }

  die(cause: ReachError): void {
    this.isDead = true
    this.witness.die(cause)
    if (this.life) this.life.endedAt = this.recorder.now
    for (const mourn of this.mourners) mourn(cause)
    this.reviewTime()
  }

  private wait<T>(work: Promise<T>): Promise<T> {
    this.waits++
    this.reviewTime()
    return new Promise((resolve, reject) => {
      const settle = (how: (value: any) => void) => (value: unknown) => {
        this.waits--
        this.reviewTime()
        if (!this.isDead) how(value)
      }
      work.then(settle(resolve), settle(reject))
    })
  }

  /** No amount of time ends the waits of a process that is frozen or dead, so they must not keep it running. */
  private reviewTime(): void {
    if (this.waits > 0 && !this.isFrozen && !this.isDead) this.letTimeStop ??= this.backend.keepTimeRunning?.()
    else {
      this.letTimeStop?.()
      this.letTimeStop = undefined
    }
  }

  private provide(node: ReachNode, life: Life, name: string, second: any, third: any): CapabilityHandle {
    const recorded = asSeenBy(this.who, name)
    let current: CapabilityOptions = {}
    const declare = (options: CapabilityOptions) => {
      const { declaredTimeouts } = this.recorder
      current = { ...current, ...options }
      declaredTimeouts.set(recorded, Math.max(current.timeoutMs ?? 0, declaredTimeouts.get(recorded) ?? 0))
    }
    // Whatever is not a function goes through as it is, for the node to judge.
    const watched = (given: any) =>
      typeof given === 'function' ? this.witness.watch(recorded, given, () => current) : given
    const handle = node.provide(name, watched(second), watched(third))
    declare(second)
    this.provided.add(name)
    life.changedAt = this.recorder.now
    if (!life.provided.includes(recorded)) life.provided.push(recorded)
    let isWithdrawn = false
    return {
      ...handle,
      drain: () => this.wait(handle.drain()),
      update: (options, handler) => {
        handle.update(options, watched(handler))
        declare(options)
      },
      withdraw: () => {
        handle.withdraw()
        if (!isWithdrawn) this.provided.delete(name)
        life.changedAt = this.recorder.now
        isWithdrawn = true
      }
    }
  }
}

export function sleepOn(clock: Pick<Clock, 'after'>, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    checkSleep(ms)
    signal?.throwIfAborted()
    const abort = () => {
      timer.cancel()
      reject(signal?.reason)
    }
    const timer = clock.after(ms, () => {
      signal?.removeEventListener('abort', abort)
      resolve()
    })
    signal?.addEventListener('abort', abort, { once: true })
  })
}
