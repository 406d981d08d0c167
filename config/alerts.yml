# Sample Prometheus rules for `spindrift exporter`. The thresholds are starting points; docs/operating.md has the fixes.
groups:
  - name: spindrift
    rules:
      - alert: SpindriftSilent
        expr: spindrift_ports == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No Spindrift process answers on {{ $labels.instance }}"

      - alert: SpindriftResending
        expr: rate(spindrift_retransmits_total[5m]) / rate(spindrift_tx_packets_total[5m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} resends {{ $value | humanizePercentage }} of its packets"

      - alert: SpindriftConnectionsFailing
        expr: increase(spindrift_connections_failed_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Peers of {{ $labels.instance }} have timed out or restarted"

      - alert: SpindriftDamagedFrames
        expr: increase(spindrift_drops_total{reason="crc"}[10m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "Frames reach {{ $labels.instance }} with a wrong CRC"

      - alert: SpindriftOverrun
        expr: rate(spindrift_drops_total{reason=~"port|stray|no_resource"}[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops frames for lack of room ({{ $labels.reason }})"

      - alert: SpindriftSlowTail
        expr: histogram_quantile(0.99, rate(spindrift_operation_duration_seconds_bucket[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One operation in a hundred on {{ $labels.instance }} takes over {{ $value | humanizeDuration }}"

      - alert: SpindriftProgramFaulted
        expr: increase(spindrift_program_faults_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A congestion program on {{ $labels.instance }} was replaced by the default"

      - alert: SpindriftAnomaly
        expr: spindrift_anomaly_age_seconds < 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps reporting {{ $labels.kind }}; `spindrift top` names the peer"
