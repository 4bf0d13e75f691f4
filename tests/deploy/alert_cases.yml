# For `promtool test rules`. Each alert fires for the unhealthy server, and not for the healthy one.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="hordegrid", instance="healthy"}', values: 1x20 }
      - { series: 'up{job="hordegrid", instance="unhealthy"}', values: 0x20 }
      - { series: 'hordegrid_tick_latency_seconds_count{instance="healthy"}', values: 0+3600x20 }
      - { series: 'hordegrid_tick_latency_seconds_count{instance="unhealthy"}', values: 0+3600x20 }
      - { series: 'hordegrid_tick_latency_seconds_bucket{instance="healthy", le="0.016"}', values: 0+3597x20 }
      - { series: 'hordegrid_tick_latency_seconds_bucket{instance="unhealthy", le="0.016"}', values: 0+3596x20 }
      - { series: 'hordegrid_ticks_skipped_total{instance="healthy"}', values: 7x20 }
      - { series: 'hordegrid_ticks_skipped_total{instance="unhealthy"}', values: 0x18 1 1 }
      - { series: 'hordegrid_overload_level{instance="healthy"}', values: 2x10 0x9 }
      - { series: 'hordegrid_overload_level{instance="unhealthy"}', values: 1x20 }
      - { series: 'hordegrid_round_trip_mean_seconds{instance="healthy"}', values: 0.1x20 }
      - { series: 'hordegrid_round_trip_mean_seconds{instance="unhealthy"}', values: 0.3x20 }
      - { series: 'hordegrid_parcels_total{instance="healthy", fate="sent"}', values: 0+1000x20 }
      - { series: 'hordegrid_parcels_total{instance="unhealthy", fate="sent"}', values: 0+1000x20 }
      - { series: 'hordegrid_parcels_total{instance="healthy", fate="given_up"}', values: 0+9x20 }
      - { series: 'hordegrid_parcels_total{instance="unhealthy", fate="given_up"}', values: 0+11x20 }
      - { series: 'hordegrid_send_dropped_packets_total{instance="healthy"}', values: 0+50x20 }
      - { series: 'hordegrid_send_dropped_packets_total{instance="unhealthy"}', values: 0+70x20 }
      - { series: 'hordegrid_clients{instance="healthy"}', values: 0x20 }
      - { series: 'hordegrid_clients{instance="unhealthy"}', values: 91x20 }
      - { series: 'hordegrid_clients_limit{instance="healthy"}', values: 100x20 }
      - { series: 'hordegrid_clients_limit{instance="unhealthy"}', values: 100x20 }
      - { series: 'hordegrid_clients_view_cut{instance="healthy"}', values: 0x20 }
      - { series: 'hordegrid_clients_view_cut{instance="unhealthy"}', values: 10x20 }
      - { series: 'hordegrid_clients_impaired{instance="healthy"}', values: 0x20 }
      - { series: 'hordegrid_clients_impaired{instance="unhealthy"}', values: 1x20 }
      - { series: 'hordegrid_side_job_failing{instance="healthy", side_job="snapshot"}', values: 1x10 0x9 }
      - { series: 'hordegrid_side_job_failing{instance="unhealthy", side_job="snapshot"}', values: 1x20 }
      - { series: 'hordegrid_side_job_failing{instance="healthy", side_job="recording"}', values: 1x10 0x9 }
      - { series: 'hordegrid_side_job_failing{instance="unhealthy", side_job="recording"}', values: 1x20 }
      - { series: 'hordegrid_side_job_failing{instance="healthy", side_job="database"}', values: 1x10 0x9 }
      - { series: 'hordegrid_side_job_failing{instance="unhealthy", side_job="database"}', values: 1x20 }
      - { series: 'hordegrid_gateway_up{instance="healthy", gateway="a:40000"}', values: 1x20 }
      - { series: 'hordegrid_gateway_up{instance="unhealthy", gateway="a:40000"}', values: 1x17 0 stale }
      - { series: 'hordegrid_gateway_overload_level{instance="healthy", gateway="a:40000"}', values: 2x10 0x9 }
      - { series: 'hordegrid_gateway_overload_level{instance="unhealthy", gateway="a:40000"}', values: 1x20 }
      - { series: 'hordegrid_gateway_cpu_seconds_total{instance="healthy", gateway="a:40000"}', values: 0+50x20 }
      - { series: 'hordegrid_gateway_cpu_seconds_total{instance="unhealthy", gateway="a:40000"}', values: 0+52x20 }
      - { series: 'hordegrid_gateway_lag_seconds{instance="healthy", gateway="a:40000"}', values: 0.04x20 }
      - { series: 'hordegrid_gateway_lag_seconds{instance="unhealthy", gateway="a:40000"}', values: 0.06x20 }
      - { series: 'hordegrid_gateway_resyncs_total{instance="healthy", gateway="a:40000"}', values: 3x20 }
      - { series: 'hordegrid_gateway_resyncs_total{instance="unhealthy", gateway="a:40000"}', values: 0x18 1 1 }
      - { series: 'hordegrid_gateways{instance="healthy"}', values: 2x10 1x9 }
      - { series: 'hordegrid_gateways{instance="without gateways"}', values: 0x20 }
      - { series: 'hordegrid_gateways{instance="unhealthy"}', values: 2x10 0x9 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="unhealthy"}', value: 19 }]
