# This goes on top of collector-node.yaml where two nodes get in seconds what 128 would get in minutes.
# It only makes that quicker.
exporters:
  otlphttp:
    compression: none
    sending_queue:
      block_on_overflow: true
      sizer: items
      queue_size: 100000
      batch:
        flush_timeout: 200ms
        min_size: 4096
