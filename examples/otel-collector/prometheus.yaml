# Metrics arrive over OTLP, so there is nothing to scrape.
global:
  evaluation_interval: 10s

rule_files: [alerts.yaml]

otlp:
  # The dashboards and the alerts use the names that this gives.
  translation_strategy: UnderscoreEscapingWithSuffixes
  # Besides job and instance. They also keep apart senders with no service.instance.id.
  promote_resource_attributes:
    - host.name
    - process.pid
    - k8s.namespace.name
    - k8s.pod.name
    - k8s.container.name
    - gpu.process.rank
    - gpu.job.id

storage:
  tsdb:
    out_of_order_time_window: 30m # retries and replays
