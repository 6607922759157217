# Prometheus alert rules. Scrape each cluster as one job whose name contains "ringkeeper".
groups:
  - name: ringkeeper
    rules:
      - alert: RingkeeperNoLeader
        expr: max by (job) (ringkeeper_leader{job=~".*ringkeeper.*"}) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} has no leader, and takes no writes. Bring back a quorum of its voters."

      - alert: RingkeeperNodeDown
        expr: up{job=~".*ringkeeper.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: RingkeeperAllNodesDown
        expr: max by (job) (up{job=~".*ringkeeper.*"}) == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "No node of {{ $labels.job }} can be scraped."

      - alert: RingkeeperNodeNotServing
        expr: ringkeeper_ready{job=~".*ringkeeper.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} runs but does not serve. Its log says what it waits for."

      - alert: RingkeeperMemberUnreachable
        expr: ringkeeper_member_reachable{job=~".*ringkeeper.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Node {{ $labels.member }} of {{ $labels.job }} does not answer its leader."

      - alert: RingkeeperMemberLagging
        expr: ringkeeper_member_lag_entries{job=~".*ringkeeper.*"} > 10000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Node {{ $labels.member }} of {{ $labels.job }} is {{ $value }} entries behind. Check its disk and network."

      - alert: RingkeeperFrequentElections
        expr: max by (job) (increase(election_time_count{job=~".*ringkeeper.*"}[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} keeps changing its leader. Check for stalls, or raise cluster.election_timeout_ms."

      - alert: RingkeeperSlowWrites
        expr: histogram_quantile(0.99, rate(updatelatency_bucket{job=~".*ringkeeper.*"}[5m])) > 100
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The TP99 of writes on {{ $labels.instance }} is {{ $value | humanize }} ms."

      - alert: RingkeeperSlowDisk
        expr: histogram_quantile(0.99, rate(fsynctime_bucket{job=~".*ringkeeper.*"}[5m])) > 50
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The TP99 of log writes on {{ $labels.instance }} is {{ $value | humanize }} ms. Give the log a faster disk."

      - alert: RingkeeperCoreSaturated
        expr: rate(ringkeeper_core_cpu_seconds_total{job=~".*ringkeeper.*"}[5m]) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "CPU {{ $labels.cpu }} of {{ $labels.instance }} has no time to spare."

      - alert: RingkeeperFilesRunningOut
        expr: open_file_descriptor_count{job=~".*ringkeeper.*"} / max_file_descriptor_count > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} will soon turn clients away. Raise its limit on open files."
