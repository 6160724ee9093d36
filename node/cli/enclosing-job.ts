/** The `parent` of the job for which a sidecar runs this program, to which its calls and tasks belong. */
export function enclosingJob(): string | undefined {
  return process.env.REACH_JOB_PARENT || undefined
}
