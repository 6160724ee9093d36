/** Work that waits for an operator's word. */
import { useRef, useState } from 'preact/hooks'
import { counted } from '../../common/words.ts'
import type { ApprovalRow } from '../view.ts'
import { indented, operate, operateAsText, unmasked } from './api.ts'
import { duration } from './format.ts'
import { Action, CapabilityLink, Card, Code, Empty, TraceLink, Unasked, Who, type ViewProps } from './parts.tsx'

function Request({ approval }: { approval: ApprovalRow }) {
  const { id, node, caller, rule } = approval
  const [input, setInput] = useState(approval.input)
  const reason = useRef<HTMLInputElement>(null)
  const decide = (approve: boolean) =>
    operate('approvals.decide', { id, approve, reason: reason.current!.value.trim() || undefined }, node.id)
  const fetchInput = async () => setInput(indented(await operateAsText('approvals.input', { id }, node.id)))
  // The list may have moved under the pointer, so the question says which one was hit.
  const question = (verb: string) =>
    `${verb} ${approval.capability} for ${caller.agent}?\n\n${unmasked(input?.slice(0, 400) ?? '')}`
  const times = (
    <small>
      Has waited {duration(approval.waitedMs)}, and ends in {duration(approval.timeLeftMs)}
    </small>
  )
  return (
    <Card title={<CapabilityLink name={approval.capability} />} aside={times}>
      <p>
        A {approval.isTask ? 'task' : 'call'} from <Who {...caller} /> to <Who {...node} />
        {rule !== undefined && `, held by the rule "${rule}"`}. Trace <TraceLink id={approval.traceId} />
      </p>
      {input === undefined ? (
        <div>
          <Action act={fetchInput}>Show input ({counted(approval.inputBytes, 'byte')})</Action>
        </div>
      ) : (
        <Code text={input} />
      )}
      <div class="row">
        <input ref={reason} class="grows" aria-label="Reason" placeholder="Reason (optional)" />
        <Action kind="primary" question={question('Approve')} act={() => decide(true)}>
          Approve
        </Action>
        <Action kind="danger" question={question('Refuse')} act={() => decide(false)}>
          Refuse
        </Action>
      </div>
    </Card>
  )
}

export function Approvals({ team: { approvals, approvalCount, nodes } }: ViewProps) {
  return (
    <>
      {approvals.length === 0 && (
        <Card title="Approvals">
          <Empty title="Nothing waits for approval">
            Work waits here if its capability has <code>approval: true</code>, or a rule of the policy asks for it.
          </Empty>
        </Card>
      )}
      {approvals.map((approval) => (
        <Request key={approval.node.id + approval.id} approval={approval} />
      ))}
      {approvalCount > approvals.length && (
        <p class="note">{approvalCount - approvals.length} more wait behind these.</p>
      )}
      <Unasked count={nodes.filter(({ load }) => !load).length} />
    </>
  )
}
