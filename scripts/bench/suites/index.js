// A suite has measure(lab, options), which returns plain data, and render(data), which returns Markdown.
// It may name its `cases` (by default it is one) and its `systems` (by default Agent-Reach alone).
import { a2a } from './a2a.js'
import { backlog } from './backlog.js'
import { cli } from './cli.js'
import { echo } from './echo.js'
import { events } from './events.js'
import { failover } from './failover.js'
import { fan } from './fan.js'
import { idle } from './idle.js'
import { join } from './join.js'
import { latency } from './latency.js'
import { level } from './level.js'
import { policy } from './policy.js'
import { mcp } from './mcp.js'
import { routing } from './routing.js'
import { relay } from './relay.js'
import { revoke } from './revoke.js'
import { send } from './send.js'
import { shapes } from './shapes.js'
import { sidecar } from './sidecar.js'
import { stream } from './stream.js'
import { trace, tracing } from './tracing.js'
import { transfer } from './transfer.js'
import { ways } from './ways.js'

export const suites = {
  echo,
  send,
  stream,
  events,
  transfer,
  sidecar,
  mcp,
  a2a,
  cli,
  join,
  failover,
  revoke,
  tracing,
  trace,
  relay,
  policy,
  routing,
  idle,
  level,
  shapes,
  fan,
  latency,
  ways,
  backlog
}
