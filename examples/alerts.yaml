# Prometheus alert rules; docs/metrics.md describes them. List this file under rule_files.
groups:
  - name: dm
    rules:
      # A rollout holds its first shards until the last has changed. Allow it the time that yours take.
      - alert: DMShardHeld
        expr: dm_master_oldest_hold_seconds > 1800
        labels: {severity: warning}
        annotations:
          summary: "A shard of task {{ $labels.task }} has been held for {{ $value | humanizeDuration }}"
          action: "dmctl shard-ddl-lock explain {{ $labels.task }}"

      - alert: DMShardBlocked
        expr: dm_worker_blocked_shards > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} shards of task {{ $labels.task }} on source {{ $labels.source }} wait for a repair"
          action: "dmctl query-status {{ $labels.task }}"

      - alert: DMTableDiverged
        expr: dm_worker_diverged_tables > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A table of task {{ $labels.task }} may differ from its shard on source {{ $labels.source }}"
          action: "dmctl query-status {{ $labels.task }}"

      - alert: DMLagging
        expr: dm_worker_lag_seconds > 300 unless dm_worker_held_shards > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Task {{ $labels.task }} is {{ $value | humanizeDuration }} behind source {{ $labels.source }}"
          action: "dmctl query-status {{ $labels.task }}"

      # Set this to half of the shortest binlog_expire_logs_seconds among your sources.
      - alert: DMBinlogAtRisk
        expr: dm_worker_lag_seconds > 86400
        labels: {severity: critical}
        annotations:
          summary: "Task {{ $labels.task }} needs a binlog of source {{ $labels.source }} that is {{ $value | humanizeDuration }} old"
          action: "Keep the source from purging it, then: dmctl query-status {{ $labels.task }}"

      - alert: DMHeldBinlogExpiring
        expr: dm_worker_binlog_expiry_ratio > 0.5
        labels: {severity: critical}
        annotations:
          summary: "A stopped shard of task {{ $labels.task }} needs a binlog that is {{ $value | humanizePercentage }} of the way to its expiry"
          action: "Release the shard, or keep a copy: dmctl start-relay -s {{ $labels.source }}"

      - alert: DMRelayFailing
        expr: dm_worker_relay_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The relay log of source {{ $labels.source }} cannot be written"
          action: "dmctl query-status -s {{ $labels.source }}"

      - alert: DMWrongRows
        expr: dm_worker_validator_wrong_rows > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} rows of task {{ $labels.task }} differ from source {{ $labels.source }}"
          action: "dmctl validation show-error {{ $labels.task }}"

      - alert: DMSubtaskPaused
        expr: dm_worker_subtask_stage == 3
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Task {{ $labels.task }} is paused on source {{ $labels.source }}"
          action: "dmctl query-status {{ $labels.task }}"

      - alert: DMSubtaskRetrying
        expr: increase(dm_worker_subtask_retries_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Task {{ $labels.task }} keeps failing on source {{ $labels.source }}"
          action: "dmctl query-status {{ $labels.task }}"

      # A dead worker exports nothing, so none of the rules above can fire for its sources.
      - alert: DMSubtaskGone
        expr: max by (task, source) (dm_master_subtask_wanted_stage) unless max by (task, source) (dm_worker_subtask_stage)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker runs task {{ $labels.task }} on source {{ $labels.source }}"
          action: "dmctl list-member"

      - alert: DMNoLeader
        expr: absent(dm_master_is_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No dm-master leads"
          action: "Start the masters that are down; a leader needs a majority."
