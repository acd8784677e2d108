# For otelcol-contrib 0.144 or later. All that it forwards counts as sent by its one key: see docs/deploy.md.
receivers:
  otlp:
    protocols:  # on loopback, since whoever reaches these ports sends with the key
      grpc:
        endpoint: 127.0.0.1:4317
        max_recv_msg_size_mib: 64  # both as tracegrade's max_request_bytes; a larger batch is dropped
      http:
        endpoint: 127.0.0.1:4318
        max_request_body_size: 67108864

extensions:
  file_storage:
    directory: ${env:QUEUE_DIRECTORY:-/var/lib/otelcol-contrib/tracegrade}
    create_directory: true
    fsync: true

exporters:
  otlp_http:
    endpoint: ${env:TRACEGRADE_URL}
    headers:
      authorization: Bearer ${env:TRACEGRADE_KEY}
    compression: zstd
    timeout: 30s
    retry_on_failure:
      enabled: true
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0s  # never give up
    sending_queue:
      enabled: true
      storage: file_storage
      queue_size: 100000  # requests
      block_on_overflow: true

service:
  extensions: [file_storage]
  # No processors. Sampling, filtering or truncating takes evidence away, and `batch` answers before the queue is written.
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [otlp_http]
    logs:
      receivers: [otlp]
      exporters: [otlp_http]
