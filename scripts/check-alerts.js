// Has promtool check the alert rules, a real node's metrics, and that each rule fires when it should and not otherwise.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createNode } from 'agent-reach'
import { registerMetrics } from 'agent-reach/prometheus'
import { Registry } from 'prom-client'
import { parse } from 'yaml'

const RULES = join(import.meta.dirname, '../prometheus/alerts.yml')
const MINUTES = 130
const steady = (value) => `${value}+0x${MINUTES}`
const rising = (perMinute) => `0+${perMinute}x${MINUTES}`

// Busy and well, with callers that make many mistakes.
const HEALTHY = {
  'reach_cut_off{}': steady(0),
  'reach_peers_answering_ratio{}': steady(0.9),
  'reach_calls_total{capability="ocr",result="ok"}': rising(100),
  'reach_calls_total{capability="ocr",result="failed"}': rising(1),
  'reach_calls_total{capability="ocr",result="mistaken"}': rising(500),
  'reach_calls_saved_total{capability="ocr"}': rising(2),
  'reach_breakers_open{capability="ocr"}': steady(0),
  'reach_queue_depth{capability="ocr"}': '9 0 '.repeat(MINUTES / 2).trim(),
  'reach_tasks_unfinished{}': steady(40),
  'reach_dead_letters{}': steady(0),
  'reach_store_bytes{}': steady(10),
  'reach_store_limit_bytes{}': steady(100),
  'reach_invite_expiry_timestamp_seconds{}': steady(30 * 86_400)
}

const FAULTS = {
  ReachNodeCutOff: { 'reach_cut_off{}': steady(1), 'reach_peers_answering_ratio{}': steady(0) },
  ReachPeersNotAnswering: { 'reach_peers_answering_ratio{}': steady(0.5) },
  ReachCallsFailing: { 'reach_calls_total{capability="ocr",result="failed"}': rising(10) },
  ReachRetriesHideFailures: { 'reach_calls_saved_total{capability="ocr"}': rising(30) },
  ReachBreakerOpen: { 'reach_breakers_open{capability="ocr"}': steady(1) },
  ReachQueueStanding: { 'reach_queue_depth{capability="ocr"}': steady(3) },
  ReachTasksStalled: Object.fromEntries(
    Object.keys(HEALTHY).flatMap((series) => (series.startsWith('reach_calls_') ? [[series, steady(5)]] : []))
  ),
  ReachDeadLetters: { 'reach_dead_letters{}': steady(2) },
  ReachStoreNearlyFull: { 'reach_store_bytes{}': steady(90) },
  ReachInviteExpiring: { 'reach_invite_expiry_timestamp_seconds{}': steady(5 * 86_400) }
}

function ruleTest(changes, firing) {
  return {
    interval: '1m',
    input_series: Object.entries({ ...HEALTHY, ...changes }).map(([series, values]) => ({
      series: series.replace('{', '{agent="desk",node="one",'),
      values
    })),
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: '125m',
        exp_samples: firing.map((alert) => ({ labels: `{alertname="${alert}"}`, value: 1 }))
      }
    ]
  }
}

async function scrape(home) {
  const node = await createNode({ name: 'desk', home })
  try {
    const registry = new Registry()
    registerMetrics(node, registry)
    node.provide('ocr', () => 'text')
    await node.call('ocr')
    return await registry.metrics()
  } finally {
    await node.close()
  }
}

const promtool = (args, input) => execFileSync('promtool', args, { input, stdio: ['pipe', 'inherit', 'inherit'] })
const folder = mkdtempSync(join(tmpdir(), 'reach-alerts-'))
try {
  const { rules } = parse(readFileSync(RULES, 'utf8')).groups[0]
  promtool(['check', 'rules', RULES])
  const metrics = await scrape(join(folder, 'home'))
  promtool(['check', 'metrics'], metrics)
  for (const { alert, expr } of rules) {
    assert.ok(alert in FAULTS, `${alert} has no test.`)
    for (const [name] of expr.matchAll(/reach_\w+/g))
      assert.ok(metrics.includes(`\n${name}{`), `No node gives ${name}.`)
  }
  const tests = [ruleTest({}, []), ...Object.entries(FAULTS).map(([alert, changes]) => ruleTest(changes, [alert]))]
  writeFileSync(join(folder, 'tests.yml'), JSON.stringify({ rule_files: [RULES], tests }))
  promtool(['test', 'rules', join(folder, 'tests.yml')])
} finally {
  rmSync(folder, { recursive: true, force: true })
}
