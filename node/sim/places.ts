/** Finds the line of a scenario that is behind an error, or a wait. */
import { isAbsolute, join, relative, sep } from 'node:path'
import { fileURLToPath } from 'node:url'
import type { TestNetwork, TestNode } from 'agent-reach/testing'
import { PACKAGE_FOLDER } from '../common/package.ts'
import { BUILT_IN_FOLDER } from './catalog.ts'

export interface Place {
  file: string
  line: number
}

const FRAME = /^ +at (?:async )?(?:.*? \()?(.+):(\d+):\d+\)?$/gm
const OWN_CODE = join(PACKAGE_FOLDER, 'dist') + sep

const NETWORK_WAITS = ['sleep', 'until', 'converged', 'verdict', 'check'] as const
const NODE_WAITS = ['call', 'find', 'crash', 'stop', 'restart'] as const

const isUsers = (file: string) =>
  file.startsWith(BUILT_IN_FOLDER) ||
  (isAbsolute(file) && !file.startsWith(OWN_CODE) && !file.includes(`${sep}node_modules${sep}`))

export function placeInStack(error: unknown): Place | undefined {
  if (!(error instanceof Error)) return undefined
  for (const [, source = '', line] of String(error.stack).matchAll(FRAME)) {
    const file = source.startsWith('file:') ? fileURLToPath(source) : source
    if (isUsers(file)) return { file, line: Number(line) }
  }
  return undefined
}

export function formatPlace({ file, line }: { file: string; line?: number | undefined }): string {
  const nearby = relative('', file)
  return (nearby.startsWith('..') ? file : nearby) + (line === undefined ? '' : `:${line}`)
}

/** An error that comes from a timer or a socket has none of the scenario in its stack, so each wait is noted as it begins. */
export class Places {
  /** Where the scenario last began to wait. */
  latest: Place | undefined
  private readonly byError = new WeakMap<object, Place>()

  of(error: unknown): Place | undefined {
    return placeInStack(error) ?? this.byError.get(error as object)
  }

  /** Runs `work`, and puts its failure down to the line that asked for it. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    const place = placeInStack(new Error())
    this.latest = place ?? this.latest
    try {
      return await work()
    } catch (error) {
      if (place && error instanceof Error) this.byError.set(error, place)
      throw error
    }
  }

  /** In place and not by proxy, since the network knows its nodes by identity. */
  follow(net: TestNetwork): void {
    this.wrap(net, NETWORK_WAITS)
    const add = net.add.bind(net) as (...given: unknown[]) => Promise<TestNode>
    net.add = (...given: unknown[]) => this.during(async () => this.wrap(await add(...given), NODE_WAITS))
  }

  private wrap<Name extends string, Target extends Record<Name, (...given: any[]) => Promise<unknown>>>(
    target: Target,
    names: readonly Name[]
  ): Target {
    for (const name of names) {
      const method = target[name].bind(target)
      Object.assign(target, { [name]: (...given: unknown[]) => this.during(() => method(...given)) })
    }
    return target
  }
}
