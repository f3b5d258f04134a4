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
