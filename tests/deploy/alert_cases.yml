# For `promtool test rules`. Each alert fires for the server that is ill, and not for the well one.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="hordegrid", instance="well"}', values: 1x20 }
      - { series: 'up{job="hordegrid", instance="ill"}', values: 0x20 }
      - { series: 'hordegrid_tick_latency_seconds_count{instance="well"}', values: 0+3600x20 }
      - { series: 'hordegrid_tick_latency_seconds_count{instance="ill"}', values: 0+3600x20 }
      - { series: 'hordegrid_tick_latency_seconds_bucket{instance="well", le="0.016"}', values: 0+3597x20 }
      - { series: 'hordegrid_tick_latency_seconds_bucket{instance="ill", le="0.016"}', values: 0+3596x20 }
      - { series: 'hordegrid_ticks_skipped_total{instance="well"}', values: 7x20 }
      - { series: 'hordegrid_ticks_skipped_total{instance="ill"}', values: 0x18 1 1 }
      - { series: 'hordegrid_round_trip_mean_seconds{instance="well"}', values: 0.1x20 }
      - { series: 'hordegrid_round_trip_mean_seconds{instance="ill"}', values: 0.3x20 }
      - { series: 'hordegrid_parcels_total{instance="well", fate="sent"}', values: 0+1000x20 }
      - { series: 'hordegrid_parcels_total{instance="ill", fate="sent"}', values: 0+1000x20 }
      - { series: 'hordegrid_parcels_total{instance="well", fate="given_up"}', values: 0+9x20 }
      - { series: 'hordegrid_parcels_total{instance="ill", fate="given_up"}', values: 0+11x20 }
      - { series: 'hordegrid_clients{instance="well"}', values: 0x20 }
      - { series: 'hordegrid_clients{instance="ill"}', values: 91x20 }
      - { series: 'hordegrid_clients_limit{instance="well"}', values: 100x20 }
      - { series: 'hordegrid_clients_limit{instance="ill"}', values: 100x20 }
      - { series: 'hordegrid_clients_view_cut{instance="well"}', values: 0x20 }
      - { series: 'hordegrid_clients_view_cut{instance="ill"}', values: 10x20 }
      - { series: 'hordegrid_clients_impaired{instance="well"}', values: 0x20 }
      - { series: 'hordegrid_clients_impaired{instance="ill"}', values: 1x20 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="ill"}', value: 8 }]
