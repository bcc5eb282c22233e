# docs/guides/monitoring.md says what to do about each, under its name.
groups:
  - name: trueup
    rules:
      - alert: TrueupDown
        expr: |
          max by (prefix) (max_over_time(trueup_info[6h])) unless max by (prefix) (trueup_info)
          or absent_over_time(trueup_info[6h])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No trueup worker can be scraped, so nothing may be correcting the cluster.

      - alert: TrueupShardWithoutOwner
        expr: |
          (
            sum by (prefix) (max by (prefix, shard) (trueup_shard_ready{role="owner"}))
            or 0 * max by (prefix) (trueup_shards)
          ) < max by (prefix) (trueup_shards)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Some shard has no working owner. Its jobs get no commands, and no sync settles.

      - alert: TrueupWorkerStuck
        expr: max_over_time(trueup_worker_state{state="stuck"}[5m]) == 1
        labels: { severity: warning }
        annotations:
          summary: A worker has stood still although it had work and Kafka answered.

      - alert: TrueupWorkerNotReady
        expr: trueup_worker_state{state="ready"} == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A worker has been recovering, or without Kafka, for 15 minutes.

      - alert: TrueupBehind
        expr: max by (prefix) (trueup_lag_seconds) > 60
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: trueup is more than a minute behind its input.

      - alert: TrueupSlowCommits
        expr: histogram_quantile(0.9, sum by (prefix, le) (rate(trueup_commit_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than a tenth of commits take over a second.

      - alert: TrueupNoSync
        expr: max by (prefix) (trueup_sync_age_seconds) > 120
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No sync from the scheduler has settled. Counts are not kept, and no doubt is confirmed.

      - alert: TrueupMassUnknown
        expr: max by (prefix) (trueup_hold_in_force{hold="mass_unknown"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The scheduler has no record of much that is running. trueup is holding back those kills.

      - alert: TrueupMassSilence
        expr: max by (prefix) (trueup_hold_in_force{hold="mass_silence"}) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Too many nodes are silent at once. trueup declares none of them down.

      - alert: TrueupManyKills
        expr: |
          sum by (prefix) (
            increase(trueup_commands_total{action="kill", reason!~"not_wanted|job_stopped"}[10m])
          ) > 100
        labels: { severity: critical }
        annotations:
          summary: In 10 minutes trueup has killed over 100 tasks that the scheduler did not ask to stop.

      - alert: TrueupKillBudgetSpent
        expr: sum by (prefix) (increase(trueup_holds_total{hold="kill_budget"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Kills are waiting for the budget.

      - alert: TrueupWaitingForFence
        expr: sum by (prefix) (increase(trueup_holds_total{hold="not_fenced"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Work that must never run twice is on a node that is down, and waits for a person.

      - alert: TrueupCommandsStuck
        expr: sum by (prefix) (increase(trueup_findings_total{kind=~"stuck|refused"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A command was refused, or every try of it has changed nothing.

      - alert: TrueupDeadLetters
        expr: sum by (prefix) (increase(trueup_dead_letters_total[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Some records could not be read.

      - alert: TrueupLeftPaused
        expr: max by (prefix) (trueup_hold_in_force{hold="pause"}) == 1
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: Some jobs have been paused for four hours.

      - alert: TrueupJobSetAside
        expr: sum by (prefix) (trueup_jobs_set_aside) > 0
        labels: { severity: critical }
        annotations:
          summary: The rules have failed on a job, which gets no commands until it is reset.

      - alert: TrueupEpochInDoubt
        expr: |
          max by (prefix) (trueup_hold_in_force{hold="stale_epoch"}) == 1
          or sum by (prefix) (increase(trueup_holds_total{hold="stale_epoch"}[30m])) > 0
          or sum by (prefix) (increase(trueup_findings_total{kind="stale_epoch"}[30m])) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: It is not clear which epoch is the scheduler's. Records are ignored, or kills are held.

      - alert: TrueupCatchingUp
        expr: max by (prefix) (trueup_hold_in_force{hold="catching_up"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: For five minutes some shard has held its commands because it is behind.

      - alert: TrueupOpenTransaction
        expr: |
          max by (prefix, shard) (trueup_hidden_records) > 0
          and max by (prefix, shard) (trueup_lag_seconds) > 30
          and max by (prefix, shard) (trueup_lag_records) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A producer has left a transaction open, and a shard cannot read past it.

      - alert: TrueupClockWrong
        expr: |
          max by (prefix) (trueup_clock_ahead_seconds) > 60
          or sum by (prefix) (increase(trueup_findings_total{kind="clock_stepped"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A broker's clock has stepped back, or is over a minute ahead of a worker's.

      - alert: TrueupSwitchUnfinished
        expr: min by (prefix) (trueup_rules_version) < max by (prefix) (trueup_rules_version)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: For 15 minutes some shards have followed older rules than others.

      - alert: TrueupDisruptionBudgetSpent
        expr: sum by (prefix) (increase(trueup_holds_total{hold="disruption_budget"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A job's kills, requeues or cancels are waiting for its budget.

      - alert: TrueupUnreadableDefinition
        expr: sum by (prefix) (increase(trueup_holds_total{hold="unreadable_definition"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Commands are held because the latest definition of a job or group is unreadable.

      - alert: TrueupFencedNodeAlive
        expr: sum by (prefix) (increase(trueup_findings_total{kind="fenced_node_alive"}[30m])) > 0
        labels: { severity: critical }
        annotations:
          summary: A node that was declared gone still speaks, so its work may be running twice.

      - alert: TrueupOrphans
        expr: sum by (prefix) (increase(trueup_findings_total{kind="orphan"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A witness sees work that the scheduler does not want.

      - alert: TrueupGhosts
        expr: sum by (prefix) (increase(trueup_findings_total{kind="ghost"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The scheduler has a task running of which no witness sees anything.

      - alert: TrueupRunningTwice
        expr: sum by (prefix) (increase(trueup_findings_total{kind="duplicate"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A task runs twice, or on a node that its record does not name.

      - alert: TrueupWitnessOut
        expr: sum by (prefix, kind) (increase(trueup_findings_total{kind=~"witness_silent|witness_blind"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A witness is silent or cannot be used, so orphans on its node go unseen.

      - alert: TrueupOutOfScope
        expr: sum by (prefix) (increase(trueup_holds_total{hold="out_of_scope"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A witness's kill is held, because the task may not be this scheduler's.

      - alert: TrueupAwaitingApproval
        expr: sum by (prefix) (increase(trueup_holds_total{hold="approval"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A command has begun to wait for a person.

      - alert: TrueupNodeOversteps
        expr: sum by (prefix, kind) (increase(trueup_findings_total{kind=~"not_its_work|key_refused"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A node has signed what is not its to say, or has been refused another key.

      - alert: TrueupNodesUnread
        expr: sum by (prefix) (increase(trueup_holds_total{hold="nodes_unread"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The nodes topic is not being read, so no node with a key is taken to be silent.

      - alert: TrueupLogGap
        expr: sum by (prefix) (increase(trueup_holds_total{hold="log_gap"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Commands were delayed by a gap in the log, from an outage or a leap of the broker's clock.

      - alert: TrueupFindingNeedsALook
        expr: |
          sum by (prefix, kind) (
            increase(trueup_findings_total{kind=~"outcome_conflict|replaced_alive|node_unheard|unknown_setting|notice"}[30m])
            or increase(trueup_findings_total{kind=~"unexpected_state|unattributed|reused_id|gave_up"}[30m])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: trueup has found something that only a person can put right.
