# Example Prometheus rules. They assume that one job, named cloakroom, scrapes every node of one cluster.
# Only the leader reports on queues and messages, so those rules drop the instance label: an election
# then does not restart their waits.
groups:
  - name: cloakroom
    rules:
      - alert: CloakroomNodeDown
        expr: up{job="cloakroom"} == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: CloakroomNoLeader
        expr: absent(cloakroom_leader == 1)
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: No node is serving. A majority must be up and able to reach each other.

      - alert: CloakroomFrequentElections
        expr: max(changes(cloakroom_term[15m])) > 3
        labels: { severity: warning }
        annotations:
          summary: The leader keeps changing. Look at the disks and the network.

      - alert: CloakroomMemberOutOfStep
        expr: max by (address) (cloakroom_member_warnings) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The state, clock or flags of {{ $labels.address }} differ from the others'. `cloakroom cluster status` says how."

      - alert: CloakroomUpgradeUnfinished
        expr: max(cloakroom_member_build_level) > max(cloakroom_format_level)
        for: 24h
        labels: { severity: warning }
        annotations:
          summary: A member has an older build or is absent, so the cluster keeps its old format level.

      - alert: CloakroomPublishersBlocked
        expr: cloakroom_alarm == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} blocks publishers. `cloakroom check` says why."

      - alert: CloakroomDiskFilling
        expr: >
          cloakroom_disk_free_bytes / cloakroom_disk_size_bytes < 0.1
          or predict_linear(cloakroom_disk_free_bytes[1h], 4 * 3600) < 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.instance }} is nine tenths full, or will be full in four hours."

      - alert: CloakroomMemoryLow
        expr: cloakroom_memory_alarm == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is low on memory, so new clients are refused. Close connections, delete queues, or give it more."

      - alert: CloakroomMemoryFilling
        expr: cloakroom_memory_used_bytes / cloakroom_memory_limit_bytes > 0.7
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses 70% of its memory limit. The alarm begins at 80%."

      - alert: CloakroomLogLinesDropped
        expr: increase(cloakroom_log_lines_dropped_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} dropped log lines. Look at whatever reads its standard error."

      - alert: CloakroomSlowCommits
        expr: histogram_quantile(0.99, sum by (le) (rate(cloakroom_fsync_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One commit in a hundred takes more than 250 ms.

      - alert: CloakroomPackDamaged
        expr: increase(cloakroom_packs_damaged_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} read a pack that fails its checksum. Look at its disk."

      - alert: CloakroomPacksMissing
        expr: cloakroom_packs_missing > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} lacks packs, so some bodies have a copy too few."

      - alert: CloakroomOldMessages
        expr: max by (vhost, queue) (cloakroom_queue_oldest_message_age_seconds{queue!~".*[.]error"}) > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A message has waited in {{ $labels.queue }} for over 30 minutes."

      - alert: CloakroomMessagesParked
        expr: max by (vhost, queue) (cloakroom_queue_messages_ready{queue=~".*[.]error"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} holds messages that failed. Browse them, then redrive them."

      - alert: CloakroomMessagesDiscarded
        expr: sum by (reason) (increase(cloakroom_messages_discarded_total{reason!~"purged|duplicate"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages were discarded as {{ $labels.reason }}. `cloakroom discards -A` lists them."

      - alert: CloakroomCursorOvertaken
        expr: >
          sum by (vhost, queue, cursor) (increase(cloakroom_queue_journal_cursor_missed_total[10m])
          + increase(cloakroom_queue_journal_cursor_missed_bodies_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Retention took entries of the journal of {{ $labels.queue }} before the cursor {{ $labels.cursor }} had passed them."

      - alert: CloakroomCursorStalled
        expr: >
          min by (vhost, queue, cursor) (cloakroom_queue_journal_cursor_lag) > 0
          and min by (vhost, queue, cursor) (resets(cloakroom_queue_journal_cursor_lag[1h])) == 0
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: "The lag of cursor {{ $labels.cursor }} in the journal of {{ $labels.queue }} has not fallen for hours. Start its spy, or delete the cursor."

      - alert: CloakroomBrokenAlternate
        expr: sum(increase(cloakroom_missing_alternates_total[10m]) + increase(cloakroom_alternate_loops_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Messages met a missing alternate, or a loop of them. `cloakroom check -A` names the exchange.

      - alert: CloakroomLinkDown
        expr: max by (vhost, kind, name, upstream) (cloakroom_link_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The link of {{ $labels.kind }} {{ $labels.name }} moves nothing. `cloakroom links -A` says why."

      - alert: CloakroomLinkRefusals
        expr: max by (vhost, kind, name, upstream) (cloakroom_link_refused_messages) > 0
        labels: { severity: warning }
        annotations:
          summary: "The link of {{ $labels.kind }} {{ $labels.name }} leaves refused messages at its source. `cloakroom links -A` says why."

      - alert: CloakroomNearLimit
        expr: cloakroom_vhost_usage >= 0.8 * (cloakroom_vhost_limit > 0)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Virtual host {{ $labels.vhost }} uses 80% or more of its {{ $labels.limit }}. `cloakroom limits` has the figures."
