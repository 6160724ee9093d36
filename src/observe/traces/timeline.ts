/** Joins the nodes' parts into one trace. Order comes from causes, and times from each node's own durations. */
import { groupBy } from '../../protocol/collections.ts'
import { partnerIn } from '../../protocol/names.ts'
import { peerOf, stateOf } from './archive.ts'
import { traceIdOf, type SpanRecord, type Step } from './records.ts'
import type { Part, SpanState, Trace, TraceSpan, Who } from './schemas.ts'
import { faultOf, formatMs, nameOf, wordsFor } from './wording.ts'

/** Far deeper than a chain can be, so only unsound records reach it. */
const DEEPEST = 200

export interface Told extends Part {
  node: Who
}

/** A job, or all the runs of one call or task. */
interface Branch {
  node: Who
  record: SpanRecord
  state: SpanState
  durationMs: number
  steps: Step[]
  /** Each with the index of the step that it follows, and its start in this branch's time. */
  children: Array<{ after: number; ms: number; branch: Branch }>
  parent?: Branch
}

function branchOf(runs: SpanRecord[], { node, run, date }: Told): Branch {
  const [first, last] = [runs[0]!, runs.at(-1)!]
  const opening = first.kind === 'job' ? 'received' : first.kind === 'task' ? 'stored' : 'called'
  const steps: Step[] = [{ type: opening, ms: 0 }]
  const latestMs = () => steps.at(-1)!.ms
  for (const [at, record] of runs.entries()) {
    // The date may have stepped back between two runs.
    const offset = Math.max(0, record.date - first.date)
    for (const step of record.steps) steps.push({ ...step, ms: Math.max(latestMs(), offset + step.ms) })
    const isCutShort = stateOf(record, run) === 'interrupted' && runs[at + 1]?.run !== record.run
    if (isCutShort) steps.push({ type: 'interrupted', ms: latestMs() })
  }
  const state = stateOf(last, run)
  const ending = steps.findLast(({ type }) => type !== 'late')!
  const durationMs = state === 'open' ? Math.max(latestMs(), date - first.date) : ending.ms
  const record = { ...first, code: last.code, cause: runs.find(({ cause }) => cause)?.cause, steps }
  return { node, record, state, durationMs, steps, children: [] }
}

function branchesOf(told: Told): Branch[] {
  const groups = groupBy(told.records, ({ kind, run, number, id }) => (kind === 'job' ? `${run} ${number}` : id))
  return Array.from(groups.values(), (runs) => branchOf(runs, told))
}

/** A repeated request, which ran nothing and shares the answer of the first. */
const isDuplicate = ({ steps }: Branch) => steps.some(({ type }) => type === 'duplicate')

/** A job lies midway between its request and its answer, where both are known. */
function attachJob(job: Branch, call: Branch): void {
  const isTo = (step: Step) => step.type === 'sent' && step.peer === job.node.id
  const sendings = call.steps.flatMap((step, at) => (isTo(step) ? [at] : []))
  const alike = sendings.filter((at) => call.steps[at]!.attempt === job.record.caller?.attempt)
  const unused = alike.find((at) => !call.children.some(({ after }) => after === at))
  const after = unused ?? alike.at(-1) ?? sendings.at(-1) ?? 0
  const sentMs = call.steps[after]!.ms
  const reply = call.steps.slice(after + 1).find(({ type }) => type !== 'accepted')
  const isAnswer = reply !== undefined && ['finished', 'failed', 'retried'].includes(reply.type)
  const isAlike = isAnswer && job.state !== 'open' && job.state !== 'interrupted' && reply.code === job.record.code
  const ms = sentMs + (isAlike ? Math.max(0, (reply.ms - sentMs - job.durationMs) / 2) : 0)
  const earlier = isDuplicate(job) ? undefined : call.children.findLast((child) => child.after === after)
  call.children.push({ after, ms: Math.max(ms, earlier ? earlier.ms + earlier.branch.durationMs : 0), branch: job })
  job.parent = call
}

/** A call with a parent token may be made on another node, whose date says nothing here. */
function attachCall(call: Branch, candidates: Branch[]): void {
  const ran = candidates.filter(({ steps }) => steps.some(({ type }) => type === 'started'))
  const local = ran.filter(({ node }) => node.id === call.node.id)
  const job = local.findLast(({ record }) => record.date <= call.record.date + 1) ?? local[0] ?? ran.at(-1)
  if (!job) return
  for (let above: Branch | undefined = job; above; above = above.parent) if (above === call) return
  const after = job.steps.findIndex(({ type }) => type === 'started')
  const ms = Math.max(job.steps[after]!.ms, local.length > 0 ? call.record.date - job.record.date : 0)
  job.children.push({ after, ms, branch: call })
  call.parent = job
}

function rootsOf(branches: Branch[]): Branch[] {
  const isJob = ({ record }: Branch) => record.kind === 'job'
  const calls = new Map(
    branches.filter((branch) => !isJob(branch)).map((call) => [`${call.node.id} ${call.record.id}`, call])
  )
  const jobs = groupBy(branches.filter(isJob), ({ record }) => record.id)
  for (const job of [...jobs.values()].flat()) {
    const call = calls.get(`${job.record.caller?.id} ${job.record.id}`)
    if (call) attachJob(job, call)
  }
  for (const call of calls.values()) attachCall(call, jobs.get(call.record.cause ?? '') ?? [])
  return branches.filter(({ parent }) => !parent).toSorted((a, b) => a.record.hop - b.record.hop)
}

function spanOf({ node, record, state, durationMs, steps }: Branch): Omit<TraceSpan, 'depth' | 'startMs'> {
  const { id, kind, capability, hop, code } = record
  const peer = peerOf(record)
  const partner = peer && partnerIn(peer.agent)
  const outcome = code === undefined ? undefined : endingOf(steps)?.outcome
  return {
    id,
    kind,
    capability,
    hop,
    node,
    ...(peer && { peer }),
    ...(partner !== undefined && { partner }),
    state,
    ...(code !== undefined && { code }),
    ...(outcome && { outcome }),
    durationMs
  }
}

const endingOf = (steps: Step[]) => steps.findLast(({ type }) => ['failed', 'refused', 'timed-out'].includes(type))

/** The deepest span on the path of the failure or the wait. */
function culpritUnder(branch: Branch): Branch {
  const children = branch.children
    .map((child) => child.branch)
    .filter((child) => child.state !== 'ok' || !isDuplicate(child))
  const candidates = branch.record.kind === 'job' ? children : children.slice(-1)
  const isAtFault = ({ state, record }: Branch) =>
    state !== 'ok' && (branch.state === 'failed' || state !== 'failed') && record.code !== 'CANCELED'
  const next = candidates.findLast(isAtFault)
  return next ? culpritUnder(next) : branch
}

function verdictOn(branch: Branch, unasked: Trace['unasked']): string {
  const { node, record, state, steps, durationMs, children } = branch
  const here = nameOf({ agent: node.agent, peer: node.id })
  const what = `${record.capability}, hop ${record.hop}`
  const peer = record.kind === 'job' ? undefined : peerOf(record)
  const there = peer && nameOf({ agent: peer.agent, peer: peer.id })
  const silence = unasked.some(({ id }) => id === peer?.id) ? ', which could not be asked' : ''
  const last = children.at(-1)?.branch
  const whither = there && (!last || silence) ? ` It was last sent to ${there}${silence}.` : ''
  if (state === 'interrupted') return `${here} stopped while it had ${what}.${whither}`
  if (state === 'failed') {
    const fault = faultOf(endingOf(steps) ?? { type: 'failed', ms: 0, code: record.code })
    return `Stopped at ${here}, in ${what}: ${fault.replace(/\.?$/, '.')}${whither}`
  }
  const { type, text } = steps.findLast((step) => step.type !== 'delegated')!
  const since = `for ${formatMs(durationMs)}`
  if (type === 'held')
    return `Waiting for approval at ${here}: ${what}, ${since}. Decide with \`reach approve ${text}\` or \`reach refuse\`.`
  if (record.kind === 'job') return `${type === 'started' ? 'Running' : 'Queued'} at ${here}: ${what}, ${since}.`
  return `Waiting at ${here}: ${what}, ${since}.${type === 'waiting' && text ? ` ${text}` : ''}${whither}`
}

/** An ack is sent while its job goes on, so it need not wait for the end of the job's story. */
function withAcksInPlace(steps: Trace['steps'], span: number): Trace['steps'] {
  const placed: Trace['steps'] = []
  for (const step of steps) {
    const isAck = step.span === span && step.type === 'accepted'
    const floor = isAck ? placed.findLastIndex((other) => other.span === span) + 1 : placed.length
    const later = placed.slice(floor + 1).findIndex(({ atMs }) => atMs > step.atMs)
    placed.splice(later < 0 ? placed.length : floor + 1 + later, 0, step)
  }
  return placed
}

export function timelineOf(parts: Told[], unasked: Trace['unasked']): Trace {
  const branches = parts.flatMap(branchesOf)
  const roots = rootsOf(branches)
  const spans: TraceSpan[] = []

  /** A step comes after all that led to it: a job's end after its calls, and a call's end after its job. */
  function walk(branch: Branch, startMs: number, depth: number, parent?: number): Trace['steps'] {
    const span = spans.push({ ...spanOf(branch), depth, startMs, ...(parent !== undefined && { parent }) }) - 1
    const children = depth < DEEPEST ? branch.children.toSorted((a, b) => a.after - b.after || a.ms - b.ms) : []
    const told = branch.steps.flatMap((step, at) => [
      ...(step.type === 'delegated' || (step.type === 'finished' && isDuplicate(branch))
        ? []
        : [{ span, atMs: startMs + step.ms, type: step.type, text: wordsFor(step, branch.record) }]),
      ...children
        .filter(({ after }) => after === at)
        .flatMap((child) => walk(child.branch, startMs + child.ms, depth + 1, span))
    ])
    return withAcksInPlace(told, span)
  }

  const first = roots[0]!
  const steps = roots.flatMap((root) =>
    walk(root, root.node.id === first.node.id ? Math.max(0, root.record.date - first.record.date) : 0, 0)
  )
  const durationMs = spans.reduce((most, span) => Math.max(most, span.startMs + span.durationMs), 0)
  // A task goes on after the handler that sent it has ended well.
  const isOwnStory = (branch: Branch) =>
    branch.record.kind === 'task' || (!branch.parent && branch.record.hop === first.record.hop)
  const stories = [...roots, ...branches].filter(isOwnStory)
  const lastWord = (branch: Branch) =>
    branch.record.kind !== 'job' || !roots.some((other) => other.record.id === branch.record.id && other.state === 'ok')
  const troubled = stories.find((branch) => branch.state !== 'ok' && lastWord(branch))
  const agents = new Set(branches.map(({ node }) => node.agent)).size
  return {
    traceId: traceIdOf(first.record),
    state: troubled?.state ?? 'ok',
    verdict: troubled
      ? verdictOn(culpritUnder(troubled), unasked)
      : `Finished in ${formatMs(durationMs)}, across ${agents} ${agents === 1 ? 'agent' : 'agents'}.`,
    startedAt: new Date(first.record.date).toISOString(),
    durationMs,
    asked: parts.length,
    unasked,
    isCut: parts.some(({ isCut }) => isCut),
    spans,
    steps
  }
}
