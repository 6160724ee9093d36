export interface Finding {
  check: 'settings' | 'invite' | 'team' | 'seeds' | 'peers' | 'tasks' | 'partners' | 'call'
  /** `fail` stops work now, and `warn` will or may. */
  status: 'ok' | 'warn' | 'fail'
  message: string
}

export const findingsOf = (check: Finding['check']) => ({
  ok: (message: string): Finding => ({ check, status: 'ok', message }),
  warn: (message: string): Finding => ({ check, status: 'warn', message }),
  fail: (message: string): Finding => ({ check, status: 'fail', message })
})

export const nameOf = ({ agent, id }: { agent: string; id: string }) => `"${agent}" (…${id.slice(-6)})`
