/** A form that makes a real call. */
import type { CapabilityInfo } from 'agent-reach'
import { useRef, useState } from 'preact/hooks'
import { indented, Problem, send } from './api.ts'
import { exampleOf } from './example.ts'
import { duration, shortId } from './format.ts'
import { Card, Code, Fault, Form, State, TraceLink, useAction } from './parts.tsx'

const newTraceId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, '0')).join('')

export function TryCall({ capability: { name, input, providers } }: { capability: CapabilityInfo }) {
  const [example] = useState(() => (input === undefined ? '' : JSON.stringify(exampleOf(input), undefined, 2)))
  const [last, setLast] = useState<{ traceId: string; tookMs: number; output?: string | undefined }>()
  const { isBusy, error, run } = useAction()
  const canceler = useRef<AbortController>()

  async function call(body: string, to: string): Promise<void> {
    const [traceId, startedAt] = [newTraceId(), performance.now()]
    const { signal } = (canceler.current = new AbortController())
    let output: string | undefined
    setLast(undefined)
    try {
      const query = { traceId, to: to || undefined }
      output = indented(await (await send(`v1/call/${encodeURIComponent(name)}`, { query, body, signal })).text())
    } finally {
      setLast({ traceId, tookMs: performance.now() - startedAt, output })
    }
  }

  const outcome = error instanceof Problem ? error.outcome : undefined
  // No call was made, so there is no trace to link to.
  const isUnsent = error instanceof Problem && error.code === 'INVALID_JSON'
  return (
    <Card title="Try a call" aside={<small>It really runs, with this dashboard as the caller.</small>}>
      <Form class="stack" onSubmit={(field) => run(() => call(field('input'), field('to')))}>
        <textarea
          name="input"
          aria-label="Input, as JSON"
          placeholder="Input, as JSON"
          rows={6}
          spellcheck={false}
          defaultValue={example}
          onKeyDown={(event) =>
            event.key === 'Enter' && (event.ctrlKey || event.metaKey) && event.currentTarget.form!.requestSubmit()
          }
        />
        <div class="row">
          <select name="to" aria-label="Provider">
            <option value="">Any provider</option>
            {providers.map(({ agent, id }) => (
              <option key={id} value={id}>
                {agent} {shortId(id)}
              </option>
            ))}
          </select>
          <button class="primary" aria-disabled={isBusy}>
            Call
          </button>
          {isBusy && (
            <button type="button" onClick={() => canceler.current?.abort()}>
              Cancel
            </button>
          )}
        </div>
      </Form>
      <div role="status" class="stack">
        {last && !isUnsent && (
          <p class="facts">
            <State state={error ? 'failed' : 'ok'}>{error ? (outcome ?? 'unknown') : 'ok'}</State>
            <span>{duration(last.tookMs)}</span>
            <span>
              trace <TraceLink id={last.traceId} />
            </span>
          </p>
        )}
        <Fault error={error} />
        {last?.output !== undefined && <Code text={last.output} />}
      </div>
    </Card>
  )
}
