# Of the four service levels, a server can see only its tick latency. The other three are measured
# at the clients, by a swarm; the last group alerts on the usual causes of missing them.
groups:
  - name: hordegrid-ticks
    rules:
      - alert: HordegridDown
        expr: up{job="hordegrid"} == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or is not ticking"

      - alert: HordegridTicksLate
        expr: |
          rate(hordegrid_tick_latency_seconds_bucket{le="0.016"}[5m])
            / ignoring(le) rate(hordegrid_tick_latency_seconds_count[5m]) < 0.999
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "Under 99.9% of the ticks of {{ $labels.instance }} end within 16 ms"

      - alert: HordegridTicksSkipped
        expr: increase(hordegrid_ticks_skipped_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} stalled and skipped ticks"

      - alert: HordegridOverloaded
        expr: hordegrid_overload_level > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} has more clients than it can serve, and is sending each of them less"

  - name: hordegrid-files
    rules:
      - alert: HordegridSavesFailing
        expr: hordegrid_side_job_failing{side_job="snapshot"} > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot save its whole world: its log gives the cause"

      - alert: HordegridDatabaseAway
        expr: hordegrid_side_job_failing{side_job="database"} > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot use its database, so it refuses joins and saves no player"

      - alert: HordegridSideJobFailing
        expr: hordegrid_side_job_failing{side_job!~"snapshot|database"} > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot write its {{ $labels.side_job }}"

  - name: hordegrid-gateways
    rules:
      # The world may forget a silent gateway between two evaluations, so this looks back.
      - alert: HordegridGatewaySilent
        expr: min_over_time(hordegrid_gateway_up[5m]) == 0
        labels: { severity: warning }
        annotations:
          summary: "Gateway {{ $labels.gateway }} stopped answering {{ $labels.instance }}"

      # The first half keeps it from firing for a world that has never had a gateway.
      - alert: HordegridGatewaysGone
        expr: max_over_time(hordegrid_gateways[1h]) > 0 and hordegrid_gateways == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} had gateways in the last hour, and now has none"

      - alert: HordegridGatewayOverloaded
        expr: hordegrid_gateway_overload_level > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "Gateway {{ $labels.gateway }} has more clients than it can serve, and is sending each of them less"

      - alert: HordegridGatewayBusy
        expr: rate(hordegrid_gateway_cpu_seconds_total[5m]) > 0.85
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Gateway {{ $labels.gateway }} uses over 85% of a core: add a gateway to {{ $labels.instance }}"

      - alert: HordegridGatewayLagging
        expr: hordegrid_gateway_lag_seconds > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Gateway {{ $labels.gateway }} is over 50 ms behind {{ $labels.instance }}"

      - alert: HordegridGatewayResyncing
        expr: increase(hordegrid_gateway_resyncs_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Gateway {{ $labels.gateway }} missed ticks of {{ $labels.instance }}, and had to resynchronise"

  - name: hordegrid-clients
    rules:
      - alert: HordegridRoundTripsLong
        expr: hordegrid_round_trip_mean_seconds > 0.2
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The mean round trip at {{ $labels.instance }} is over 200 ms, so retransmitted updates miss their service level"

      - alert: HordegridRepairsFailing
        expr: |
          rate(hordegrid_parcels_total{fate="given_up"}[5m])
            / ignoring(fate) rate(hordegrid_parcels_total{fate="sent"}[5m]) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} gives up retransmitting over 1% of its state packets, so clients may show stale entities"

      - alert: HordegridSendsDropped
        expr: rate(hordegrid_send_dropped_packets_total[5m]) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} drops datagrams before they leave it: its link may be too slow, or its send buffer too small"

      - alert: HordegridViewsCut
        expr: hordegrid_clients_view_cut / hordegrid_clients > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over 10% of the clients of {{ $labels.instance }} get a smaller view than they requested"

      - alert: HordegridNearlyFull
        expr: hordegrid_clients / hordegrid_clients_limit > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is at over 90% of its client limit"

      - alert: HordegridLinksImpaired
        expr: hordegrid_clients_impaired > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has network emulation turned on: see PUT /v1/link"
