# Installations are told apart by `namespace`; no rule depends on the name of a job, group or topic.
#
# A labelled counter appears at its first increment, which increase() cannot see. So each rule also
# compares the counter with its last sample from before the 10-minute window. That lookup spans a
# day, so that an old series does not look new after a gap in scrapes.
groups:
  - name: scoregate
    rules:
      # Workers and sinks report lag alike. Only a worker has a policy, and only a sink a store.
      - record: namespace:scoregate_worker_lag:sum
        expr: sum by (namespace) (scoregate_lag_records and on (job, instance) scoregate_policy_info)
      - record: namespace:scoregate_audit_lag:sum
        expr: sum by (namespace) (scoregate_lag_records and on (job, instance) scoregate_audit_database_up)
      # An archive sink holds records for a whole flush interval, so only the unfetched ones count.
      - record: namespace:scoregate_archive_backlog:sum
        expr: |
          clamp_min(
            sum by (namespace) (scoregate_lag_records and on (job, instance) scoregate_archive_store_up)
            - sum by (namespace) (scoregate_in_flight_records and on (job, instance) scoregate_archive_store_up),
            0
          )

      # Workers report their own lag, so with none left it vanishes instead of growing.
      - alert: ScoregateNoWorkers
        expr: |
          (
            group by (namespace) (last_over_time(namespace:scoregate_worker_lag:sum[1d]) or scoregate_gateway_breaker_open)
            unless namespace:scoregate_worker_lag:sum
          )
          or on () absent(namespace:scoregate_worker_lag:sum)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker holds a partition, so lag grows unseen.
          runbook: Read the workers' last log lines. A bad policy, a missing key or no connection to Kafka stops them at start.

      - alert: ScoregateNoGateways
        expr: |
          group by (namespace) (last_over_time(scoregate_gateway_breaker_open[1d]))
          unless group by (namespace) (scoregate_gateway_breaker_open unless on (job, instance) scoregate_gateway_ready == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway is running and ready, so applications get no answers.
          runbook: Read the gateways' /readyz and last log lines. A gateway that enforces decisions is unready without Kafka.

      - alert: ScoregateLag
        expr: |
          namespace:scoregate_worker_lag:sum > 100
          unless namespace:scoregate_worker_lag:sum <= 10 * sum by (namespace) (rate(scoregate_decisions_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} events wait, over 10 s of work."
          runbook: If the workers' cores are busy, add workers. If not, look for a slow remote check or a failing /readyz.

      - alert: ScoregateTimeouts
        expr: |
          sum by (namespace, cause) (
            (scoregate_gateway_undecided_total unless scoregate_gateway_undecided_total == last_over_time(scoregate_gateway_undecided_total[1d] offset 10m))
            or increase(scoregate_gateway_undecided_total[10m])
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Answers got no decision to act on: {{ $labels.cause }}."
          runbook: For timeout or breaker check lag; for unpublished, Kafka; for expired, the clocks; for unexpected_policy, pack.name; for remote_outage, the remote checks.

      - alert: ScoregateUnavailable
        expr: |
          sum by (namespace) (rate(scoregate_gateway_requests_total{result=~"unavailable|breaker|overload"}[5m]))
          / sum by (namespace) (rate(scoregate_gateway_requests_total{result!~"passed|refused_route"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get a 503 or an unchecked answer."
          runbook: Check Kafka and the workers' lag. If both are healthy and the result is overload, add gateways.

      - alert: ScoregateUnpublishedEvents
        expr: |
          sum by (namespace) (
            (scoregate_gateway_unpublished_events_total unless scoregate_gateway_unpublished_events_total == last_over_time(scoregate_gateway_unpublished_events_total[1d] offset 10m))
            or increase(scoregate_gateway_unpublished_events_total[10m])
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Answers never reached Kafka, so they have no decision and no audit record.
          runbook: The gateway's log has the cause. Check Kafka, the ACLs and the topic's max.message.bytes.

      - alert: ScoregateDeadLetters
        expr: |
          sum by (namespace) (
            (scoregate_dead_letters_total unless scoregate_dead_letters_total == last_over_time(scoregate_dead_letters_total[1d] offset 10m))
            or increase(scoregate_dead_letters_total[10m])
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Invalid records went to the dead-letter topic.
          runbook: Read their causes with `scoregate tail --topic dead-letters --from-start`, and fix the producer.

      - alert: ScoregateRecordsLost
        expr: |
          sum by (namespace, group) (
            (scoregate_retention_lost_records_total unless scoregate_retention_lost_records_total == last_over_time(scoregate_retention_lost_records_total[1d] offset 10m))
            or increase(scoregate_retention_lost_records_total[10m])
          ) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Retention removed records before {{ $labels.group }} read them.
          runbook: They cannot be recovered. Raise the topic's retention above your longest outage.

      - alert: ScoregateBlocksJumped
        expr: |
          sum by (namespace) (rate(scoregate_decisions_total{outcome!="allow"}[10m]))
          / sum by (namespace) (rate(scoregate_decisions_total[10m]))
          > 0.05 + 1.5 * (
            sum by (namespace) (rate(scoregate_decisions_total{outcome!="allow"}[6h] offset 30m))
            / sum by (namespace) (rate(scoregate_decisions_total[6h] offset 30m))
          )
          and sum by (namespace) (increase(scoregate_decisions_total[10m])) >= 50
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of answers are blocked or replaced, far more than before."
          runbook: See which reason, model and policy changed with `scoregate audit report --since 6h`. If it was the policy, restore the old one.

      # The baseline is the model's own share. A model with too little history, such as a newly
      # deployed one, is compared with the earlier share of all models.
      - alert: ScoregateModelDrift
        expr: |
          sum by (namespace, model) (rate(scoregate_model_decisions_total{outcome!="allow"}[15m]))
          / sum by (namespace, model) (rate(scoregate_model_decisions_total[15m]))
          > 0.05 + 1.5 * (
            (
              sum by (namespace, model) (rate(scoregate_model_decisions_total{outcome!="allow"}[6h] offset 30m))
              / sum by (namespace, model) (rate(scoregate_model_decisions_total[6h] offset 30m))
              and sum by (namespace, model) (increase(scoregate_model_decisions_total[6h] offset 30m)) >= 200
            ) or (
              group by (namespace, model) (scoregate_model_decisions_total)
              * on (namespace) group_left () (
                sum by (namespace) (rate(scoregate_decisions_total{outcome!="allow"}[6h] offset 30m))
                / sum by (namespace) (rate(scoregate_decisions_total[6h] offset 30m))
              )
            )
          )
          and sum by (namespace, model) (increase(scoregate_model_decisions_total{model!="other",model!="unknown"}[15m])) >= 200
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the answers of {{ $labels.model }} are blocked or replaced, far more than before."
          runbook: Find the tenants and scores that changed with `scoregate audit stats --by response_model,metadata.tenant --compare 1d`. If the model is new, roll it back or recalibrate the policy.

      - alert: ScoregateRemoteCallsFailing
        expr: |
          sum by (namespace, call) (
            (scoregate_remote_failures_total unless last_over_time(scoregate_remote_failures_total[1d] offset 10m))
            or increase(scoregate_remote_failures_total[10m])
          ) > on (namespace) group_left () 0.01 * sum by (namespace) (increase(scoregate_decisions_total[10m]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Remote {{ $labels.call }} calls fail for over 1% of decisions.
          runbook: The workers log `a remote call failed` with the cause. Check that endpoint, its key and its rate limit.

      - alert: ScoregateCheckErrors
        expr: |
          sum by (namespace, check) (
            (scoregate_check_errors_total unless last_over_time(scoregate_check_errors_total[1d] offset 10m))
            or increase(scoregate_check_errors_total[10m])
          ) > on (namespace) group_left () 0.01 * sum by (namespace) (increase(scoregate_decisions_total[10m]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The assertion {{ $labels.check }} could not run for over 1% of decisions.
          runbook: The workers log `a check failed to run` with the cause. Fix the assertion, or send the input that it needs.

      - alert: ScoregateUnscoredThresholds
        expr: |
          sum by (namespace, metric) (
            (scoregate_unscored_total unless scoregate_unscored_total == last_over_time(scoregate_unscored_total[1d] offset 10m))
            or increase(scoregate_unscored_total[10m])
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Answers skip the {{ $labels.metric }} threshold because its input is missing.
          runbook: Have the application send the input, such as verdictan.context_documents, or set reading.require_context in the policy.

      - alert: ScoregatePolicyRejected
        expr: max by (namespace) (scoregate_policy_reload_failing) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A policy file is bad. Running workers keep its old version, and new ones cannot serve it.
          runbook: The workers log the cause. Fix the file, and check it with `scoregate policy lint`.

      - alert: ScoregateUnknownPolicy
        expr: |
          sum by (namespace) (
            (scoregate_failures_total{reason="quality.unknown_policy"} unless scoregate_failures_total == last_over_time(scoregate_failures_total{reason="quality.unknown_policy"}[1d] offset 10m))
            or increase(scoregate_failures_total{reason="quality.unknown_policy"}[10m])
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Answers are blocked because no worker serves the policy that they name.
          runbook: The workers log `an event selects no served policy` with the name. Check the proxy's header, the policy's file and --default-policy.

      - alert: ScoregatePoliciesDiffer
        expr: count by (namespace) (group by (namespace, fingerprint) (scoregate_policy_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Workers enforce {{ $value }} different policies.
          runbook: Find the differing worker in scoregate_policy_info, and check the file that it mounts.

      - alert: ScoregateAuditStopped
        expr: |
          group by (namespace) (last_over_time(scoregate_audit_database_up[1d]))
          unless group by (namespace) (scoregate_audit_database_up == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No audit sink is storing decisions.
          runbook: Start the sink, or repair the database that its log names. Records wait in Kafka until retention ends.

      - alert: ScoregateAuditLag
        expr: |
          namespace:scoregate_audit_lag:sum > 100
          unless namespace:scoregate_audit_lag:sum <= 60 * sum by (namespace) (rate(scoregate_audit_stored_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} records wait for the audit database, over a minute of work."
          runbook: If scoregate_audit_write_seconds is high, look at the database. If not, add sinks.

      # A sink that cannot write keeps its partitions, so one such sink is enough.
      - alert: ScoregateArchiveStopped
        expr: |
          group by (namespace) (last_over_time(scoregate_archive_store_up[1d]))
          unless min by (namespace) (scoregate_archive_store_up) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No archive sink is running, or one cannot write to its store.
          runbook: Start the sink, or repair the store that its /readyz names. Records wait in Kafka until retention ends.

      - alert: ScoregateArchiveLag
        expr: |
          namespace:scoregate_archive_backlog:sum > 100
          unless namespace:scoregate_archive_backlog:sum <= 60 * sum by (namespace) (rate(scoregate_archive_stored_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} records wait for an archive sink, over a minute of work."
          runbook: If the sinks' cores are busy, add sinks. If not, look at scoregate_archive_write_seconds and the store.

      # A single failure is normal when a compaction conflicts with `audit prune` or another sink.
      - alert: ScoregateArchiveMaintenanceFailing
        expr: |
          sum by (namespace) (increase(scoregate_archive_maintenance_failures_total[10m])) > 0
          unless min by (namespace) (scoregate_archive_store_up) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The archive's small files are not being merged, or its replaced files are not being deleted.
          runbook: The sinks log `cannot compact` with the cause. Check their permission to delete objects. No record is at risk, but queries slow down.
