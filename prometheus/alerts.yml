# Alert rules for Agent-Reach. List this file under `rule_files` in prometheus.yml.
groups:
  - name: agent-reach
    rules:
      - alert: ReachNodeCutOff
        expr: reach_cut_off == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.agent }} reaches no member of its team. Run `reach doctor` there.'

      - alert: ReachPeersNotAnswering
        expr: reach_peers_answering_ratio < 0.67 and reach_cut_off == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Only {{ $value | humanizePercentage }} of the instances that {{ $labels.agent }} knows answer. Look for a partition.'

      - alert: ReachCallsFailing
        expr: |
          sum by (capability) (rate(reach_calls_total{result="failed"}[5m]))
            / sum by (capability) (rate(reach_calls_total{result!="mistaken"}[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ $labels.capability }} fail. Run `reach trace --failed`.'

      - alert: ReachRetriesHideFailures
        expr: |
          sum by (capability) (rate(reach_calls_saved_total[15m]))
            / sum by (capability) (rate(reach_calls_total{result="ok"}[15m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the successes of {{ $labels.capability }} needed a retry.'

      - alert: ReachBreakerOpen
        expr: max by (capability) (reach_breakers_open) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A provider of {{ $labels.capability }} keeps failing. Run `reach explain {{ $labels.capability }}`.'

      - alert: ReachQueueStanding
        expr: sum by (capability) (min_over_time(reach_queue_depth[10m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The queue of {{ $labels.capability }} never empties. Add providers, or raise `concurrency`.'

      - alert: ReachTasksStalled
        expr: |
          min_over_time(reach_tasks_unfinished[1h]) > 0
            unless on (node) sum by (node) (increase(reach_calls_total[1h])) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.agent }} has unfinished tasks, and none of its work has ended for an hour. Run `reach tasks`.'

      - alert: ReachDeadLetters
        expr: reach_dead_letters > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.agent }} holds {{ $value }} dead letters. Run `reach dead`.'

      - alert: ReachStoreNearlyFull
        expr: reach_store_bytes / reach_store_limit_bytes > 0.85
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'The store of {{ $labels.agent }} is {{ $value | humanizePercentage }} full. At its limit it refuses tasks and keys.'

      - alert: ReachInviteExpiring
        expr: reach_invite_expiry_timestamp_seconds - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: 'The invite of {{ $labels.agent }} expires within 14 days. Renew it with `reach invite`.'
