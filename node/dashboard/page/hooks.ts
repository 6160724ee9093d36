import type { RefObject } from 'preact'
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'

export const linkTo = (...parts: string[]) => `#/${parts.map(encodeURIComponent).join('/')}`

function placeOf(hash: string): string[] {
  try {
    return hash.split('/').slice(1).map(decodeURIComponent)
  } catch {
    return []
  }
}

export function usePlace(): string[] {
  const [hash, setHash] = useState(location.hash)
  useLayoutEffect(() => {
    const onChange = () => setHash(location.hash)
    addEventListener('hashchange', onChange)
    return () => removeEventListener('hashchange', onChange)
  }, [])
  return placeOf(hash)
}

export function useWidth(): [RefObject<HTMLDivElement>, number] {
  const element = useRef<HTMLDivElement>(null)
  const [width, setWidth] = useState(0)
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry!.contentRect.width)))
    observer.observe(element.current!)
    return () => observer.disconnect()
  }, [])
  return [element, width]
}

export interface Loaded<Value> {
  value?: Value
  error?: Error
}

/** Loads afresh when `key` changes, and again for as long as `againAfterMs` gives a pause. */
export function useLoaded<Value>(
  key: string,
  load: (signal: AbortSignal) => Promise<Value>,
  againAfterMs: (loaded: Loaded<Value>) => number | undefined = () => undefined
): Loaded<Value> {
  const [state, setState] = useState<Loaded<Value> & { key?: string }>({})
  useEffect(() => {
    const stop = new AbortController()
    const run = async () => {
      const loaded = await load(stop.signal).then(
        (value) => ({ value }),
        (error: Error) => ({ error })
      )
      if (stop.signal.aborted) return
      // What was loaded stays through a failure, and with it what has been typed into its forms.
      setState((last) => ({ value: last.key === key ? last.value : undefined, ...loaded, key }))
      const pauseMs = againAfterMs(loaded)
      const runIfSeen = () => (document.hidden && !stop.signal.aborted ? setTimeout(runIfSeen, pauseMs) : void run())
      if (pauseMs !== undefined) setTimeout(runIfSeen, pauseMs)
    }
    void run()
    return () => stop.abort()
  }, [key])
  return state.key === key ? state : {}
}
