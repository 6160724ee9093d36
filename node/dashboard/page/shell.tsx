/** The frame round every view. */
import type { FunctionComponent } from 'preact'
import { useEffect, useLayoutEffect, useRef } from 'preact/hooks'
import { Agents } from './agents.tsx'
import { Approvals } from './approvals.tsx'
import { Capabilities } from './capabilities.tsx'
import { duration, moment } from './format.ts'
import { linkTo, usePlace } from './hooks.ts'
import { useLive, type Wanted } from './live.ts'
import { Overview, totalOf, troublesOf } from './overview.tsx'
import { Empty, State, type ViewProps } from './parts.tsx'
import { Tasks } from './tasks.tsx'
import { ThemeButton } from './theme.tsx'
import { sectionOf, Traces } from './traces.tsx'
import { OneTrace } from './waterfall.tsx'

interface Page {
  name: string
  title: string
  View: FunctionComponent<ViewProps>
  wants?: (part: string | undefined) => Wanted
}

const TABS: Page[] = [
  { name: '', title: 'Overview', View: Overview },
  { name: 'agents', title: 'Agents', View: Agents },
  { name: 'capabilities', title: 'Capabilities', View: Capabilities, wants: (capability) => ({ capability }) },
  { name: 'tasks', title: 'Tasks', View: Tasks, wants: (part) => ({ list: part === 'dead' ? 'dead' : 'unfinished' }) },
  { name: 'approvals', title: 'Approvals', View: Approvals },
  { name: 'traces', title: 'Traces', View: Traces, wants: (part) => ({ list: sectionOf(part).list }) }
]
const PAGES: Page[] = [...TABS, { name: 'trace', title: 'Traces', View: OneTrace }]

function onShortcut(event: KeyboardEvent): void {
  const isTyping = (event.target as Element).matches('input, textarea, select')
  if (isTyping && event.key === 'Escape') document.querySelector('main')!.focus()
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return
  const tab = TABS[Number(event.key) - 1]
  if (tab) location.hash = linkTo(tab.name)
  if (event.key !== '/') return
  event.preventDefault()
  document.querySelector<HTMLElement>('input[type=search]')?.focus()
}

export function Shell({ signOut }: { signOut: (why?: Error) => void }) {
  const [name = '', ...place] = usePlace()
  const page = PAGES.find((other) => other.name === name) ?? PAGES[0]!
  const { team, detail, fault, heardAt } = useLive(page.wants?.(place[0]) ?? {})
  const main = useRef<HTMLElement>(null)
  const troubles = team ? troublesOf(team) : []

  useLayoutEffect(() => {
    addEventListener('keydown', onShortcut)
    return () => removeEventListener('keydown', onShortcut)
  }, [])
  useEffect(() => {
    if (fault?.status === 401) signOut(new Error('The dashboard does not accept that token.'))
  }, [fault])
  useLayoutEffect(() => {
    scrollTo(0, 0)
    // The link that was followed has gone, and the keyboard would have to start again from the top.
    if (document.activeElement === document.body) main.current!.focus({ preventScroll: true })
  }, [name, place[0]])
  useEffect(() => {
    const alarm = fault || troubles.length > 0 ? '⚠ ' : ''
    document.title = alarm + [page.title, team?.team, 'Agent-Reach'].filter(Boolean).join(' · ')
  })

  const badges: Record<string, [number, string] | undefined> = {
    tasks: team && [totalOf(team, 'deadLetters'), 'dead'],
    approvals: team && [team.approvalCount, 'waiting']
  }
  const tab = (other: Page, at: number) => {
    const [count = 0, state = ''] = badges[other.name] ?? []
    const link = count > 0 && state === 'dead' ? linkTo(other.name, 'dead') : linkTo(other.name)
    return (
      <a href={link} aria-current={other.title === page.title && 'page'} title={`Key: ${at + 1}`}>
        {other.title} {count > 0 && <State state={state}>{`${count} ${state}`}</State>}
      </a>
    )
  }
  return (
    <>
      <header class="top">
        <span class="brand">
          <img src="icon.svg" alt="" width={22} height={22} /> {team?.team ?? 'Agent-Reach'}
        </span>
        <nav aria-label="Views">{TABS.map(tab)}</nav>
        <span
          class={`dot ${fault ? 'bad' : team ? 'good' : 'warn'}`}
          title={team && `Each node is asked every ${duration(team.everyMs)}`}
        >
          {fault ? 'Disconnected' : team ? 'Live' : 'Connecting'}
        </span>
        <ThemeButton />
        <button class="quiet" onClick={() => signOut()}>
          Sign out
        </button>
      </header>
      <div class="banners" role="alert">
        {fault && (
          <p class="banner">
            <strong>Disconnected from the dashboard's server.</strong> {fault.status > 0 && fault.message} Trying again.{' '}
            {heardAt && `What you see is from ${moment(heardAt)}.`}
          </p>
        )}
        {troubles.map(([title, text]) => (
          <p class={fault ? 'banner stale' : 'banner'}>
            <strong>{title}</strong> {text}
          </p>
        ))}
      </div>
      <main ref={main} tabIndex={-1} class={fault && 'stale'}>
        {team ? <page.View team={team} detail={detail} place={place} /> : <Empty title="Connecting…" />}
      </main>
    </>
  )
}
