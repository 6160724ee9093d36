/** `reach.approvals.*`: the work that waits at one node for an operator, and that operator's word on it. */
import { z } from 'zod'
import type { Context } from '../api.ts'
import type { Approvals, Pending } from '../policy/approvals.ts'
import { limits } from '../protocol/limits.ts'
import { decodeValue, encodeValue } from '../protocol/values.ts'
import type { ActionHost } from './host.ts'
import { whoSchema } from './metrics/schemas.ts'

const LISTED_INPUT_BYTES = 4096

export const approvalSchema = z.object({
  id: z.string(),
  /** The id of the task, or of the call. */
  call: z.string(),
  traceId: z.string(),
  isTask: z.boolean(),
  capability: z.string(),
  caller: whoSchema,
  /** The rule of the policy that asks for it. Missing where the capability does. */
  rule: z.string().optional(),
  /** Left out above 4096 bytes. `reach.approvals.input` gives any. */
  input: z.unknown().optional(),
  inputBytes: z.int(),
  /** Since the node started, at most. */
  waitedMs: z.number(),
  timeLeftMs: z.number()
})
const byId = z.strictObject({ id: z.string().max(64) })
const decisionSchema = byId.extend({ approve: z.boolean(), reason: z.string().max(limits.reasonLength).optional() })

export type Approval = z.infer<typeof approvalSchema>

/** An input that is nested to the limit would put the whole list past it, and so hide every other. */
function listedInput(body: Uint8Array): { input?: unknown } {
  if (body.length > LISTED_INPUT_BYTES) return {}
  try {
    const listed = { input: decodeValue(body) }
    encodeValue({ approvals: [listed] })
    return listed
  } catch {
    return {}
  }
}

export function provideApprovalActions({ node, capabilities }: ActionHost, approvals: Approvals): void {
  const describe = ({ id, job, rule, since }: Pending): Approval => {
    const { body, capability } = job.request
    const now = node.clock.now()
    return {
      id,
      call: job.callId,
      traceId: job.traceId,
      isTask: job.isTask,
      capability,
      caller: { id: job.caller.id, agent: job.caller.agent },
      ...(rule !== undefined && { rule }),
      ...listedInput(body),
      inputBytes: body.length,
      waitedMs: Math.round(now - since),
      timeLeftMs: Math.max(0, Math.round(job.deadline - now))
    }
  }

  capabilities.provideBuiltIn(
    'reach.approvals.list',
    { description: 'The work that waits here for approval', output: z.object({ approvals: z.array(approvalSchema) }) },
    () => ({ approvals: approvals.list().map(describe) })
  )
  capabilities.provideBuiltIn(
    'reach.approvals.input',
    { description: 'The whole input of work that waits for approval', input: byId },
    ({ id }: z.infer<typeof byId>) => decodeValue(approvals.get(id).job.request.body)
  )
  capabilities.provideBuiltIn(
    'reach.approvals.decide',
    { description: "Approves or refuses another agent's work", input: decisionSchema, output: approvalSchema },
    async ({ id, ...verdict }: z.infer<typeof decisionSchema>, { caller }: Context) => {
      const approval = describe(approvals.get(id))
      await approvals.decide(id, caller, verdict)
      return approval
    }
  )
}
