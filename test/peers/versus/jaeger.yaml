# A template for Jaeger's config; see settings in peers.go. What it is sent is in batches already.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "{{.In}}", max_recv_msg_size_mib: 64}

exporters:
  jaeger_storage_exporter: {trace_storage: store}

extensions:
  jaeger_storage:
    backends:
      store:
        badger:
          directories: {keys: "{{.Dir}}/store", values: "{{.Dir}}/store"}
          ephemeral: false
  jaeger_query:
    storage: {traces: store}
    enable_tracing: false
    http: {endpoint: "{{.Query}}"}
    grpc: {endpoint: "{{.QueryGRPC}}"}

service:
  extensions: [jaeger_storage, jaeger_query]
  telemetry:
    metrics: {level: none}
    logs: {level: warn}
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
