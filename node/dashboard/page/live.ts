/** Follows the server's stream, through breaks, while somebody can see the page. */
import { EventSourceParserStream } from 'eventsource-parser/stream'
import { useEffect, useState } from 'preact/hooks'
import type { Detail, Lists, TeamView } from '../view.ts'
import { Problem, readJson, send } from './api.ts'

const RETRY_MS = 1500
/** The server speaks every two seconds. */
const SILENCE_MS = 10_000
const HIDDEN_GRACE_MS = 60_000

export interface Wanted {
  list?: keyof Lists | undefined
  capability?: string | undefined
}

export interface Live {
  team?: TeamView
  detail?: Detail | undefined
  heardAt?: number
  fault?: Problem
}

function useIsWatched(): boolean {
  const [isWatched, setIsWatched] = useState(true)
  useEffect(() => {
    let timer: number | undefined
    const onChange = () => {
      window.clearTimeout(timer)
      if (document.hidden) timer = window.setTimeout(() => setIsWatched(false), HIDDEN_GRACE_MS)
      else setIsWatched(true)
    }
    onChange()
    document.addEventListener('visibilitychange', onChange)
    return () => document.removeEventListener('visibilitychange', onChange)
  }, [])
  return isWatched
}

async function follow(wanted: Wanted, stop: AbortSignal, show: (team: TeamView, detail: Detail) => void) {
  const silence = new AbortController()
  const expectMore = () => window.setTimeout(() => silence.abort(), SILENCE_MS)
  let timer = expectMore()
  const { body } = await send('dashboard/live', {
    query: { ...wanted },
    signal: AbortSignal.any([stop, silence.signal])
  })
  const events = body!.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader()
  let team: TeamView | undefined
  for (let next = await events.read(); !next.done && !stop.aborted; next = await events.read()) {
    window.clearTimeout(timer)
    timer = expectMore()
    if (next.value.event === 'team') team = readJson(next.value.data)
    else if (team) show(team, readJson(next.value.data))
  }
}

export function useLive({ list, capability }: Wanted): Live {
  const [live, setLive] = useState<Live & { wanted?: string }>({})
  const isWatched = useIsWatched()
  const wanted = JSON.stringify([list, capability])
  useEffect(() => {
    if (!isWatched) return undefined
    const stop = new AbortController()
    const connect = async () => {
      if (stop.signal.aborted) return
      const error = await follow({ list, capability }, stop.signal, (team, detail) =>
        setLive({ team, detail, wanted, heardAt: Date.now() })
      ).catch((thrown: unknown) => thrown)
      if (stop.signal.aborted) return
      const fault = error instanceof Problem ? error : new Problem(0, { code: 'DISCONNECTED', detail: '' })
      setLive((last) => ({ ...last, fault }))
      window.setTimeout(() => void connect(), RETRY_MS)
    }
    void connect()
    return () => stop.abort()
  }, [wanted, isWatched])
  return live.wanted === wanted ? live : { ...live, detail: undefined }
}
