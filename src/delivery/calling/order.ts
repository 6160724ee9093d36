import {
  ANSWERS_QUESTIONS,
  HIGH_PRIORITY,
  LOW_PRIORITY,
  OF_TASK,
  ONE_WAY,
  READS_UPDATES
} from '../../protocol/envelopes.ts'
import type { CallSettings, Parent } from './call-options.ts'

/** Work that has been checked and encoded, and is ready to be sent. */
export interface Order {
  capability: string
  body: Uint8Array
  settings: CallSettings
  isOneWay: boolean
  parent: Parent | undefined
  /** Of the input. Worked out only where a key may need it. */
  fingerprint: string | undefined
  /** For a task: its id, and its place in the order sent. */
  task: string | undefined
  ticket: string | undefined
}

export function flagsOf({ isOneWay, parent, settings: { onAsk, onProgress, priority }, task }: Order): number {
  return (
    (isOneWay ? ONE_WAY : 0) |
    (parent?.isOfTask ? OF_TASK : 0) |
    ((task ?? onProgress ?? onAsk) ? READS_UPDATES : 0) |
    ((task ?? onAsk) ? ANSWERS_QUESTIONS : 0) |
    (priority === 'high' ? HIGH_PRIORITY : priority === 'low' ? LOW_PRIORITY : 0)
  )
}

/** Names a nested call alike on every run of the idempotent work that makes it. */
export function lineageOf({ capability, fingerprint, parent, settings }: Order): string | undefined {
  return parent?.lineageOf?.([capability, settings.to, fingerprint].join('\n') + (settings.criteria?.name ?? ''))
}
