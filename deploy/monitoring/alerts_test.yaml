# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy pipeline is quiet
    interval: 1m
    input_series:
      - {series: 'spanloom_ready{job="s"}', values: 1x40}
      - {series: 'spanloom_turn_iterations_count{job="s",gen_ai_agent_name="a"}', values: 1+100x40}
      - {series: 'spanloom_turn_iterations_bucket{job="s",gen_ai_agent_name="a",le="64"}', values: 1+100x40}
      - {series: 'spanloom_traces_total{job="s"}', values: 0+100x40}
      - {series: 'spanloom_error_traces_total{job="s"}', values: 0+10x40}
      - {series: 'spanloom_traces_total{job="few-turns"}', values: 0+1x40}
      - {series: 'spanloom_error_traces_total{job="few-turns"}', values: 0+1x40}
      - {series: 'spanloom_events_total{job="s"}', values: 0+1000x40}
      - {series: 'spanloom_events_untagged_total{job="s"}', values: 0+10x40}
      - {series: 'spanloom_events_lost_total{job="s"}', values: 7x40}
      - {series: 'spanloom_long_loop_iterations_total{job="s"}', values: 7x40}
      - {series: 'spanloom_partition_lag_seconds{job="s"}', values: 1x40}
      - {series: 'spanloom_consumer_lag_seconds{job="s",consumer="c"}', values: 5x40}
      - {series: 'spanloom_consumer_gap{job="s",consumer="c"}', values: 0x40}
      - {series: 'spanloom_log_breaks_total{job="s"}', values: 0x40}
      - {series: 'spanloom_messages_set_aside_total{job="s"}', values: 0x40}
      - {series: 'spanloom_sink_results_total{job="s",outcome="written"}', values: 0+100x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[40m])', eval_time: 40m, exp_samples: []}

  - name: agents in trouble
    interval: 1m
    input_series:
      - {series: 'spanloom_ready{job="s"}', values: 1x40}
      - {series: 'spanloom_turn_iterations_count{job="s",gen_ai_agent_name="old"}', values: 0+100x40}
      - {series: 'spanloom_turn_iterations_bucket{job="s",gen_ai_agent_name="old",le="64.0"}', values: 0+100x29 2999+100x10}
      - {series: 'spanloom_turn_iterations_count{job="s",gen_ai_agent_name="new"}', values: _x30 1x10}
      - {series: 'spanloom_turn_iterations_bucket{job="s",gen_ai_agent_name="new",le="64"}', values: _x30 0x10}
      - {series: 'spanloom_traces_total{job="s"}', values: 0+100x40}
      - {series: 'spanloom_error_traces_total{job="s"}', values: 0+30x40}
      - {series: 'spanloom_events_total{job="s"}', values: 0+1000x40}
      - {series: 'spanloom_events_untagged_total{job="s"}', values: 0+100x40}
      - {series: 'spanloom_events_lost_total{job="s"}', values: 0x30 5x10}
      - {series: 'spanloom_long_loop_iterations_total{job="s"}', values: 0x30 1+9x10}
    alert_rule_test:
      - alertname: AgentRunawayLoop
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: s, gen_ai_agent_name: old, severity: warning}
            exp_annotations: {summary: A turn of old ran more than 64 iterations., next: traces stats --since 1h}
          - exp_labels: {job: s, gen_ai_agent_name: new, severity: warning}
            exp_annotations: {summary: A turn of new ran more than 64 iterations., next: traces stats --since 1h}
      - alertname: AgentErrorRateHigh
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: s, severity: warning}
            exp_annotations: {summary: 30% of turns have a failed span or a dead agent., next: traces ls --status error --since 15m}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="AgentRunawayLoop"}', value: 2}
          - {labels: '{alertname="AgentLoopingNow"}', value: 1}
          - {labels: '{alertname="AgentErrorRateHigh"}', value: 1}
          - {labels: '{alertname="AgentsDroppingEvents"}', value: 1}
          - {labels: '{alertname="AgentEventsUntagged"}', value: 1}

  - name: a pipeline in trouble
    interval: 1m
    input_series:
      - {series: 'spanloom_ready{job="s",instance="a"}', values: 0x20 stale}
      - {series: 'spanloom_partition_lag_seconds{job="s",partition="3"}', values: 0+60x20 stale}
      - {series: 'spanloom_consumer_lag_seconds{job="s",instance="a",consumer="c"}', values: 0+60x20 stale}
      - {series: 'spanloom_consumer_lag_seconds{job="s",instance="b",consumer="c"}', values: 0+60x20 stale}
      - {series: 'spanloom_consumer_gap{job="s",consumer="c"}', values: 1x20 stale}
      - {series: 'spanloom_log_breaks_total{job="s"}', values: 0x9 1x10 stale}
      - {series: 'spanloom_messages_set_aside_total{job="s"}', values: 0x9 1x10 stale}
      - {series: 'spanloom_sink_results_total{job="other",outcome="rejected"}', values: 0x9 1x10 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SpanloomNotReady"}', value: 1}
          - {labels: '{alertname="SpanloomAssemblyLagging"}', value: 1}
          - {labels: '{alertname="SpanloomConsumerLagging"}', value: 1}
          - {labels: '{alertname="SpanloomConsumerMissedData"}', value: 1}
          - {labels: '{alertname="SpanloomLogBroken"}', value: 1}
          - {labels: '{alertname="SpanloomSettingAside"}', value: 2}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="SpanloomDown"}', value: 1}
