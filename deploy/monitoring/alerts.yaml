# Prometheus alert rules. They take all the assemblers under one job label for one pipeline.
groups:
  - name: spanloom-agents
    rules:
      - alert: AgentRunawayLoop
        # The second half covers an agent's first turn, whose series begins at 1 and so shows no increase.
        expr: |
          sum by (job, gen_ai_agent_name) (
            increase(spanloom_turn_iterations_count[15m]) - ignoring (le) increase(spanloom_turn_iterations_bucket{le=~"64(\\.0)?"}[15m])
          ) > 0
          or sum by (job, gen_ai_agent_name) (
            spanloom_turn_iterations_count - ignoring (le) spanloom_turn_iterations_bucket{le=~"64(\\.0)?"}
            unless spanloom_turn_iterations_count offset 15m
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "A turn of {{ $labels.gen_ai_agent_name }} ran more than 64 iterations."
          next: traces stats --since 1h

      - alert: AgentLoopingNow
        expr: sum by (job) (increase(spanloom_long_loop_iterations_total[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An agent has gone past 64 iterations in one turn, and may still be looping.
          next: traces ps

      - alert: AgentErrorRateHigh
        expr: |
          sum by (job) (increase(spanloom_error_traces_total[10m])) / sum by (job) (increase(spanloom_traces_total[10m])) > 0.2
          and sum by (job) (increase(spanloom_traces_total[10m])) >= 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of turns have a failed span or a dead agent."
          next: traces ls --status error --since 15m

      - alert: AgentsDroppingEvents
        expr: sum by (job) (increase(spanloom_events_lost_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Agents dropped events that they could not send in time.
          next: traces status

      - alert: AgentEventsUntagged
        expr: sum by (job) (rate(spanloom_events_untagged_total[15m])) / sum by (job) (rate(spanloom_events_total[15m])) > 0.05
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of events come without a trace id, and are placed by their time."
          next: traces stats --since 1h

  - name: spanloom-pipeline
    rules:
      - alert: SpanloomNotReady
        expr: spanloom_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not accepting and assembling events."
          next: traces status

      - alert: SpanloomDown
        expr: absent(spanloom_ready)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No assembler answers.
          next: traces status

      - alert: SpanloomAssemblyLagging
        expr: max by (job) (spanloom_partition_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Assembly is {{ $value | humanizeDuration }} behind the log."
          next: traces status

      - alert: SpanloomConsumerLagging
        expr: max by (job, consumer) (spanloom_consumer_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer }} is {{ $value | humanizeDuration }} behind."
          next: traces status

      - alert: SpanloomConsumerMissedData
        expr: max by (job, consumer) (spanloom_consumer_gap) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.consumer }} fell behind retention and has not caught up."
          next: traces consumers

      - alert: SpanloomLogBroken
        expr: sum by (job) (increase(spanloom_log_breaks_total[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The log was rewound, or lost events before they were assembled.
          next: traces status

      - alert: SpanloomSettingAside
        expr: |
          sum by (job) (increase(spanloom_messages_set_aside_total[30m])) > 0
          or sum by (job) (increase(spanloom_sink_results_total{outcome="rejected"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages did not decode, or a back end refused traces for good.
          next: traces aside
