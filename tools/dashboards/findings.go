package main

import (
	"fmt"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// faultsOnly leaves out the findings which say that the GPU itself was the limit.
var faultsOnly = fmt.Sprintf(`gpu_finding!~"%s"`, strings.Join([]string{
	semconv.FindingComputeBound, semconv.FindingMemoryBound, semconv.FindingGPUBound,
}, "|"))

// findingsRow shows why requests were slow, and why they failed.
func findingsRow() []panel {
	const (
		operation   = "gpu_operation"
		byBoth      = operation + ", gpu_finding"
		bothLegend  = "{{gpu_operation}}: {{gpu_finding}}"
		recentlyNew = "Reported in the last five minutes."
	)
	senders := series(semconv.MetricRecordsSeen, ofService)
	named := func(expr string) string { return withUnscoped(operation, withOverflow(operation, expr)) }
	lost := func(matchers ...string) string {
		return sum(byBoth, named(rate(series(semconv.MetricFindingLostTime, matchers...))))
	}
	requests := sum(operation, named(rate(series(semconv.MetricRequestTime, ofService))))
	share := fmt.Sprintf("%s / on (%s) group_left () (%s > 0)", lost(faultsOnly, ofService), operation, requests)
	recent := func(m *semconv.Metric, by string) string { return top(sum(by, gain(series(m, ofService), "5m"))) }
	return []panel{
		{style: heading, title: "Why requests were slow, or failed"},
		{
			style: dotted,
			title: "Time lost by operation and finding",
			unit:  "none",
			help: "Seconds a second. Each dot opens the trace of a request that lost time. " +
				"Where the GPU is the limit, this is the time of its work.",
			queries: []query{{bothLegend, top(lost(ofService))}},
		},
		{
			style:   lines,
			title:   "Share of the requests' time that faults cost",
			unit:    "percentunit",
			help:    "An estimate of what removing each cause would save.",
			queries: []query{{bothLegend, orNone(top(share), operation, senders)}},
		},
		{
			style: lines,
			title: "Failed requests",
			unit:  "none",
			help:  recentlyNew,
			queries: []query{{
				"{{gpu_operation}} {{error_type}}",
				orNone(recent(semconv.MetricFailures, operation+", error_type"), operation, senders),
			}},
		},
		{
			style:   lines,
			title:   "Device memory that keeps growing",
			unit:    "bytes",
			help:    recentlyNew,
			queries: []query{{"{{job}}", orNone(recent(semconv.MetricMemoryGrowth, "job"), "job", senders)}},
		},
		{
			style: lines,
			title: "Cost that a neighbour has inflated",
			unit:  "none",
			help: "GPU-seconds a second that were charged while an untraced process used the GPU, " +
				"for a time that the driver did not give.",
			queries: []query{{
				"{{job}}",
				orNone(top(sum("job", rate(series(semconv.MetricCostInflatedTime, ofService)))), "job", senders),
			}},
		},
	}
}
