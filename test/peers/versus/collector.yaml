# A template for the Collector's config; see settings in peers.go.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "{{.In}}"}

processors:
  tail_sampling:
{{- if not .Defaults}}
    decision_wait: {{.Wait}}
    decision_wait_after_root_received: 1s
    num_traces: 500000
    num_shards: 2
    sample_on_first_match: true
    decision_cache: {sampled_cache_size: 500000, non_sampled_cache_size: 500000}
{{- end}}
    policies:
      - {name: errors, type: status_code, status_code: {status_codes: [ERROR]}}
      - {name: share, type: probabilistic, probabilistic: {sampling_percentage: {{.Percent}}}}
  # Far fewer kinds of secret than Spanloom looks for, and only in the traces that are kept.
  redaction:
    allow_all_keys: true
    summary: silent
    blocked_key_patterns: ["password|secret|credential|authorization|api_?key"]
    blocked_values:
      - 'sk-[A-Za-z0-9_-]{12,}'
      - 'AKIA[A-Z0-9]{16}'
      - 'Bearer [A-Za-z0-9._~+/=-]+'
      - '[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}'
      - '4[0-9]{12}(?:[0-9]{3})?'
  batch: {send_batch_max_size: 8192}

exporters:
  otlp_grpc:
    endpoint: "{{.Out}}"
    tls: {insecure: true}
    compression: none
    timeout: 2m # So that a slow store is not sent a batch twice.
    sending_queue: {block_on_overflow: true}

service:
  telemetry:
    metrics: {level: none}
    logs: {level: warn}
  pipelines:
    traces:
      receivers: [otlp]
      processors: [tail_sampling, {{if .Redact}}redaction, {{end}}batch]
      exporters: [otlp_grpc]
