/**
 * Gives `work` a signal that aborts after `ms`, or with `outer`. Unlike `AbortSignal.any`, it leaves nothing behind on
 * an `outer` that lasts for months.
 */
export async function withTimeLimit<T>(
  ms: number,
  outer: AbortSignal | undefined,
  work: (signal: AbortSignal, timer: NodeJS.Timeout) => Promise<T>
): Promise<T> {
  const over = new AbortController()
  const stop = () => over.abort()
  const timer = setTimeout(stop, ms)
  if (outer?.aborted) stop()
  outer?.addEventListener('abort', stop)
  try {
    return await work(over.signal, timer)
  } finally {
    clearTimeout(timer)
    outer?.removeEventListener('abort', stop)
  }
}
