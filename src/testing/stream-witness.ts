/** Records updates, questions and answers on their way by, at both ends. */
import type { CallOptions, Context } from '../api.ts'
import { fingerprint, UNCARRIABLE } from './fingerprint.ts'
import type { RunRecord } from './history.ts'
import type { Recorder } from './recorder.ts'
import type { QuestionRecord, Reading } from './task-history.ts'

export function watchOutput(recorder: Recorder, run: RunRecord, ctx: Context): Pick<Context, 'progress' | 'ask'> {
  if (!recorder.settings.calls) return { progress: ctx.progress, ask: ctx.ask }
  return {
    progress(update) {
      const given = fingerprint(update)
      if (!run.end && given !== UNCARRIABLE) (run.updates ??= []).push(given)
      return ctx.progress(update)
    },
    async ask(question) {
      const asked: QuestionRecord = { at: recorder.now, question: fingerprint(question) }
      ;(run.questions ??= []).push(asked)
      const answer = await ctx.ask(question)
      asked.answer = fingerprint(answer)
      return answer
    }
  }
}

export function beginReading(recorder: Recorder, of?: string): Reading {
  const reading = { of, startedAt: recorder.now, stretches: [[]] }
  if (recorder.settings.calls) recorder.history.readings.push(reading)
  return reading
}

export function noteUpdate({ settings }: Recorder, { stretches }: Reading, update: unknown): void {
  if (settings.calls) stretches.at(-1)!.push(fingerprint(update))
}

/** Whatever is not a function goes through as it is, for the node to judge. */
export function watchRestarts(reading: Reading, onRestart: () => unknown = () => {}): () => unknown {
  if (typeof onRestart !== 'function') return onRestart
  return () => {
    reading.stretches.push([])
    return onRestart()
  }
}

export function watchReader(recorder: Recorder, options: CallOptions | undefined): [CallOptions | undefined, Reading?] {
  const onProgress = options?.onProgress
  if (typeof onProgress !== 'function') return [options]
  const reading = beginReading(recorder)
  const hear = (update: unknown) => {
    noteUpdate(recorder, reading, update)
    return onProgress(update)
  }
  return [{ ...options, onProgress: hear, onRestart: watchRestarts(reading, options?.onRestart) }, reading]
}

export function watchAnswers<Options extends { onAsk?: (...asked: any[]) => unknown }>(
  recorder: Recorder,
  options: Options | undefined
): Options | undefined {
  if (typeof options?.onAsk !== 'function' || !recorder.settings.calls) return options
  const { onAsk } = options
  const answering = async (...asked: unknown[]) => {
    const question = fingerprint(asked[0])
    const answer = await onAsk(...asked)
    recorder.history.answers.push({ at: recorder.now, question, answer: fingerprint(answer) })
    return answer
  }
  return { ...options, onAsk: answering }
}
