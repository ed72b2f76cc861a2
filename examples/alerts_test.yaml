# Run with: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: the alert on a dead worker lasts until the task runs again or is stopped
    interval: 1m
    input_series:
      - {series: 'dm_master_is_leader', values: 1x600}
      - {series: 'dm_master_subtask_wanted_stage{task="t", source="revived"}', values: 2x600}
      - {series: 'dm_master_subtask_wanted_stage{task="t", source="stopped"}', values: 2x400 stale}
      - {series: 'dm_worker_subtask_stage{task="t", source="revived"}', values: 2x10 stale _x490 2x100}
      - {series: 'dm_worker_subtask_stage{task="t", source="stopped"}', values: 2x400 stale}
    promql_expr_test:
      - {eval_time: 10m, expr: 'count(ALERTS)', exp_samples: []}
      - eval_time: 8h
        expr: ALERTS
        exp_samples: [{value: 1, labels: 'ALERTS{alertname="DMSubtaskGone", alertstate="firing", severity="critical", task="t", source="revived"}'}]
      - {eval_time: 9h, expr: 'count(ALERTS)', exp_samples: []}

  - name: every other alert fires while its cause lasts, and no longer
    interval: 1m
    input_series:
      - {series: 'dm_master_is_leader', values: 1x10 0x290 1x60}
      - {series: 'dm_master_oldest_hold_seconds{task="t"}', values: 0+60x300 0x60}
      - {series: 'dm_worker_blocked_shards{task="t", source="s"}', values: 0 1x300 0x60}
      - {series: 'dm_worker_diverged_tables{task="t", source="s"}', values: 0 1x300 0x60}
      - {series: 'dm_worker_lag_seconds{task="t", source="s"}', values: 0 90000x300 0x60}
      - {series: 'dm_worker_held_shards{task="t", source="s"}', values: 0x360}
      - {series: 'dm_worker_binlog_expiry_ratio{task="t", source="s"}', values: 0 0.6x300 0x60}
      - {series: 'dm_worker_relay_failing{source="s"}', values: 0 1x300 0x60}
      - {series: 'dm_worker_validator_wrong_rows{task="t", source="s"}', values: 0 3x300 0x60}
      - {series: 'dm_worker_subtask_stage{task="t", source="s"}', values: 2 3x300 2x60}
      - {series: 'dm_worker_subtask_retries_total{task="t", source="s"}', values: 0+20x300 6000x60}
    promql_expr_test:
      - {eval_time: 0m, expr: 'count(ALERTS)', exp_samples: []}
      - {eval_time: 1h, expr: 'count(ALERTS{alertstate="firing"})', exp_samples: [{value: 11}]}
      - {eval_time: 290m, expr: 'count(ALERTS{alertstate="firing"})', exp_samples: [{value: 11}]}
      - {eval_time: 310m, expr: 'count(ALERTS)', exp_samples: []}

  - name: the lag of a held shard is no second alert
    interval: 1m
    input_series:
      - {series: 'dm_worker_lag_seconds{task="t", source="s"}', values: 0+60x60}
      - {series: 'dm_worker_held_shards{task="t", source="s"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 1h, alertname: DMLagging, exp_alerts: []}
