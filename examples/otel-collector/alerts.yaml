# Several senders may report one GPU, so the device rules take the largest value.
# A series of errors or drops first appears above zero, which increase() misses:
# the "unless" terms catch those that were not there five minutes ago.
groups:
  - name: gpu
    rules:
      - alert: GPUThrottled
        # Not power_cap: a busy GPU that is healthy sits at its power limit.
        expr: |
          max by (hw_id, gpu_throttle_reason) (
            avg_over_time(gpu_throttled_ratio{gpu_throttle_reason=~"thermal_software|thermal_hardware|power_brake|hardware"}[5m])
          ) > 0.1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.hw_id }} was slowed by {{ $labels.gpu_throttle_reason }} for {{ $value | humanizePercentage }} of five minutes"
          description: Check its cooling and its power supply.

      - alert: GPUXidError
        expr: |
          max by (hw_id, gpu_xid) (
            (gpu_xid_errors_total unless last_over_time(gpu_xid_errors_total[1h] offset 5m) > 0)
            or increase(gpu_xid_errors_total[5m])
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.hw_id }} reported Xid {{ $labels.gpu_xid }}"
          description: The node's kernel log has the details. NVIDIA's Xid catalogue says whether a program or the device is at fault.

      - alert: GPUUncorrectedECCError
        expr: |
          max by (hw_id) (
            (hw_errors_total{error_type="uncorrected"} unless last_over_time(hw_errors_total{error_type="uncorrected"}[1h] offset 5m) > 0)
            or increase(hw_errors_total{error_type="uncorrected"}[5m])
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.hw_id }} had a memory error that it could not correct"
          description: Drain the node and check the device.

  - name: findings
    rules:
      - alert: GPURequestsFailed
        expr: |
          sum by (job, instance, error_type) (
            (gpu_failures_total unless last_over_time(gpu_failures_total[1h] offset 5m) > 0)
            or increase(gpu_failures_total[5m])
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} had requests that failed on the GPU: {{ $labels.error_type }}"
          description: Their GPU spans have an error status with the cause. After a device fault, restart the process.

      - alert: GPUTimeLost
        # Only causes that come and go. One that is in the program, such as launch_bound, would fire for ever.
        # The last term keeps a few slow requests of an idle service from firing it.
        expr: |
          sum by (job, gpu_operation, gpu_finding) (
            rate(gpu_finding_lost_time_seconds_total{gpu_finding=~"noisy_neighbour|queued_behind|throttled|compilation|allocation_stall"}[5m])
          )
          / on (job, gpu_operation) group_left ()
          sum by (job, gpu_operation) (rate(gpu_request_time_seconds_total[5m])) > 0.25
          and sum by (job, gpu_operation, gpu_finding) (increase(gpu_finding_lost_time_seconds_total[5m])) > 10
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} lost {{ $value | humanizePercentage }} of the time of {{ $labels.gpu_operation }} to {{ $labels.gpu_finding }}"
          description: The dots of the panel "Time lost by operation and finding" open traces, whose GPU spans say why and what to try.

      - alert: GPUMemoryGrowing
        expr: |
          sum by (job, instance) (
            (gpu_memory_growth_bytes_total unless last_over_time(gpu_memory_growth_bytes_total[1h] offset 5m) > 0)
            or increase(gpu_memory_growth_bytes_total[5m])
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} keeps taking more device memory: {{ $value | humanize }}B of late"
          description: Look for tensors or buffers that each step or request keeps.

  # The ranks leave a collective together, so the rank that the others wait for is the one that waits least.
  # Each rank measures its own waits, and no rule compares the clocks of two ranks.
  - name: ranks
    rules:
      # The share of a rank's time in which it only communicates or waits, over all its communicators.
      # It is the median of the last five minutes, so that one stall, as for a checkpoint, does not count.
      # A rank is left out unless it has measured collectives for about three minutes. With capture off, it would seem never to wait.
      - record: rank:gpu_collective_exposed:ratio
        expr: |
          quantile_over_time(0.5, (
            sum without (gpu_collective_communicator, gpu_collective_rank, gpu_collective_operation, gpu_capture_level, otel_metric_overflow) (
              rate(gpu_collective_exposed_time_seconds_total[1m])
            )
          )[5m:30s])
          and on (job, instance)
          count_over_time((group by (job, instance) (rate(gpu_collective_count_total[1m]) > 0))[5m:30s]) >= 7

      # That share again, once for each group of peers that the rank is in: a communicator, or else a named job.
      # Peers have the same capture level, since light mode measures less of the wait. A profile window does not count as full capture.
      - record: peers_rank:gpu_collective_exposed:ratio
        expr: |
          group by (job, instance, gpu_job_id, gpu_collective_communicator, gpu_capture_level) (
            (
              rate(gpu_collective_count_total{gpu_collective_communicator!=""}[5m]) > 0
              or rate(gpu_collective_count_total{gpu_job_id!=""}[5m]) > 0
            )
            unless (
              last_over_time(gpu_collective_count_total{gpu_capture_level="full"}[5m])
              and on (job, instance) rate(gpu_collective_count_total{gpu_capture_level="light"}[5m]) > 0
            )
          )
          * on (job, instance) group_left (gpu_process_rank, host_name, k8s_namespace_name, k8s_pod_name)
          topk by (job, instance) (1, rank:gpu_collective_exposed:ratio)

      # What is usual among peers: the median, or of two ranks the larger share.
      - record: peers:gpu_collective_exposed:usual
        expr: |
          (
            max by (gpu_job_id, gpu_collective_communicator, gpu_capture_level) (peers_rank:gpu_collective_exposed:ratio)
            and count by (gpu_job_id, gpu_collective_communicator, gpu_capture_level) (peers_rank:gpu_collective_exposed:ratio) == 2
          )
          or quantile by (gpu_job_id, gpu_collective_communicator, gpu_capture_level) (0.5, peers_rank:gpu_collective_exposed:ratio)

      # The share of their time for which its peers wait for a rank.
      - record: rank:gpu_collective_lag:ratio
        expr: |
          max without (gpu_collective_communicator, gpu_capture_level) (
            peers:gpu_collective_exposed:usual
            - on (gpu_job_id, gpu_collective_communicator, gpu_capture_level) group_right ()
            peers_rank:gpu_collective_exposed:ratio
          )

      # How many collectives a rank is behind in a hung communicator. A rank that has died stays for 15 minutes.
      # One that is stuck in another communicator is left out, since it is not the cause.
      - record: communicator_rank:gpu_collective_missed:count
        expr: |
          (
            max by (gpu_collective_communicator) (last_over_time(gpu_collective_entered[15m]))
            and max by (gpu_collective_communicator) (last_over_time(gpu_collective_hung[2m])) == 1
          )
          - on (gpu_collective_communicator) group_right () last_over_time(gpu_collective_entered[15m]) > 0
          unless on (job, instance) last_over_time(gpu_collective_hung[2m]) == 1

      - alert: GPUStraggler
        expr: rank:gpu_collective_lag:ratio > 0.1
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }} waits {{ $value | humanizePercentage }} of its time for rank {{ or $labels.gpu_process_rank "?" }} ({{ $labels.instance }})'
          description: The dashboard "Ranks" shows where that rank loses its time.

      - alert: GPUCollectiveHung
        expr: count by (job, gpu_collective_communicator) (last_over_time(gpu_collective_hung[2m]) == 1)
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} has {{ $value }} ranks stuck in communicator {{ $labels.gpu_collective_communicator }}"
          description: GPURankMissing names the ranks that they wait for. If it names none, look at the network and at the order of the collectives.

      - alert: GPURankMissing
        expr: communicator_rank:gpu_collective_missed:count
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.job }} is stuck in a collective that rank {{ or $labels.gpu_process_rank "?" }} ({{ $labels.instance }}) has not entered'
          description: That rank has skipped the collective, is stuck elsewhere, or has died. Look at its log and its stack.

  - name: otelgpu
    rules:
      - alert: OtelgpuRecordsDropped
        # Over one in a thousand, since a process that exits mid-kernel drops a few.
        expr: |
          sum by (job, instance, otelgpu_reason) (
            (otelgpu_records_dropped_total{otelgpu_reason!~"outside_capture|duplicate"} unless last_over_time(otelgpu_records_dropped_total[1h] offset 5m) > 0)
            or increase(otelgpu_records_dropped_total{otelgpu_reason!~"outside_capture|duplicate"}[5m])
          )
          / on (job, instance) group_left ()
          sum by (job, instance) (
            (otelgpu_records_seen_total unless last_over_time(otelgpu_records_seen_total[1h] offset 5m) > 0)
            or increase(otelgpu_records_seen_total[5m])
          ) > 0.001
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} lost {{ $value | humanizePercentage }} of its GPU records: {{ $labels.otelgpu_reason }}"
          description: Its GPU time and cost read too low. docs/semconv.md explains each reason.

      - alert: OtelgpuSpansDropped
        expr: |
          sum by (job, instance, otelgpu_reason) (
            (otelgpu_spans_dropped_total{otelgpu_reason=~"queue_full|export_failed"} unless last_over_time(otelgpu_spans_dropped_total[1h] offset 5m) > 0)
            or increase(otelgpu_spans_dropped_total{otelgpu_reason=~"queue_full|export_failed"}[5m])
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} could not export GPU spans: {{ $labels.otelgpu_reason }}"
          description: The Collector is down or too slow. The metrics still count the work.

      - alert: OtelgpuLightModeBypassed
        # A process counts this once and stays unseen, so the alert lasts as long as the process reports.
        expr: |
          max by (job, instance) (otelgpu_capture_interruptions_total{otelgpu_reason="bypassed"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} launches GPU work past otelgpu's front library"
          description: That work is in no held time and no cost, so the service may look idle. docs/light.md has the remedies.
