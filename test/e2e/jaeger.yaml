# Jaeger with everything in memory and every listener on loopback.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
    logs:
      level: warn
extensions:
  jaeger_storage:
    backends:
      memory:
        memory:
          max_traces: 100000
  jaeger_query:
    storage:
      traces: memory
    http:
      endpoint: ${env:QUERY_HTTP}
    grpc:
      endpoint: ${env:QUERY_GRPC}
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC}
      http:
        endpoint: ${env:OTLP_HTTP}
exporters:
  jaeger_storage_exporter:
    trace_storage: memory
