# Of the four service levels, a server can see only its tick latency. The other three are measured
# at the clients, by a swarm; the second group watches for what makes a server miss them.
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
          summary: "{{ $labels.instance }} stalled, and gave up ticks"

  - name: hordegrid-clients
    rules:
      - alert: HordegridRoundTripsLong
        expr: hordegrid_round_trip_mean_seconds > 0.2
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "At {{ $labels.instance }}, one repair takes longer than an update's 200 ms"

      - alert: HordegridRepairsFailing
        expr: |
          rate(hordegrid_parcels_total{fate="given_up"}[5m])
            / ignoring(fate) rate(hordegrid_parcels_total{fate="sent"}[5m]) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} gives up on over 1% of its updates: expect ghosts"

      - alert: HordegridViewsCut
        expr: hordegrid_clients_view_cut / hordegrid_clients > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over 10% of the clients of {{ $labels.instance }} see less than they asked for"

      - alert: HordegridNearlyFull
        expr: hordegrid_clients / hordegrid_clients_limit > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has over 90% of its clients"

      - alert: HordegridLinksImpaired
        expr: hordegrid_clients_impaired > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} impairs links on purpose: see PUT /v1/link"
