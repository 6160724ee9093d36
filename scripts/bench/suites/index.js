// A suite has measure(lab, options), which returns plain data, and render(data), which returns Markdown.
// It may name its `cases` (by default it is one) and its `systems` (by default Agent-Reach alone).
import { echo } from './echo.js'
import { failover } from './failover.js'
import { idle } from './idle.js'
import { join } from './join.js'
import { level } from './level.js'
import { shapes } from './shapes.js'

export const suites = { echo, join, failover, idle, level, shapes }
