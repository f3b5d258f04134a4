package main

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// traced leaves out the remainders that other senders may claim too.
// Each sender exports a whole remainder of the energy, so those cannot be summed.
const traced = `gpu_cost_remainder!~"untraced|stopped"`

// windowsOnly ends the help of a panel that needs each kernel's own time.
const windowsOnly = " In light mode, only profile windows have this."

// claimed is what all senders together claim of each GPU, in a second.
func claimed(m *semconv.Metric) string { return sum("hw_id", rate(series(m, traced))) }

// cost is a rate by a label. Separate senders may each claim the same time-sliced
// moment, so a GPU's claims are scaled down to the supply where they exceed it.
func cost(m *semconv.Metric, supply, label string) string {
	claims := withUnscoped(label, withOverflow(label, rate(series(m, traced, ofService))))
	return sum(label, withinSupply(m, supply, claims))
}

// withinSupply scales some rates of a metric of cost down, where all claims to their GPU exceed the supply.
// A further partition of a card has no energy of its own, and its claims stay as they are.
func withinSupply(m *semconv.Metric, supply, claims string) string {
	scale := fmt.Sprintf("clamp_max(%s, 1)", ratio(supply, claimed(m)))
	if m == semconv.MetricCostEnergy {
		scale = fmt.Sprintf("(%s or 1 + 0 * %s)", scale, claimed(m))
	}
	return fmt.Sprintf("%s * on (hw_id) group_left () %s", claims, scale)
}

// operations shows the GPU time and energy of requests.
func operations() board {
	const operation = "gpu_operation"
	power := perDevice(rate(series(semconv.MetricEnergy)))
	seconds := func(label string) string { return cost(semconv.MetricCostTime, "1", label) }
	joules := func(label string) string { return cost(semconv.MetricCostEnergy, power, label) }
	rest := fmt.Sprintf("sum(clamp_min(%[1]s - (%[2]s or 0 * %[1]s), 0))", power, claimed(semconv.MetricCostEnergy))
	ofPartitions := fmt.Sprintf("sum(%s unless %s)", claimed(semconv.MetricCostEnergy), power)
	rest = fmt.Sprintf("clamp_min(%s - (%s or vector(0)), 0)", rest, ofPartitions)
	summaries := func(m *semconv.Metric) string { return rate(part(m, "_count", ofService)) }
	requests := sum(operation, withOverflow(operation,
		ofBothLevels(summaries(semconv.MetricOperationTime), summaries(semconv.MetricOperationHeldTime))))
	longest := func(m *semconv.Metric) string {
		return ranking(sum(operation, withOverflow(operation, total(part(m, "_sum", ofService)))))
	}
	quantile := func(q string, m *semconv.Metric) string {
		return fmt.Sprintf("histogram_quantile(%s, %s)", q, sum("le, "+operation, rate(part(m, "_bucket", ofService))))
	}
	const (
		perRequest = "A request here is a summary: one that outlasts the window of 1 s, or uses several GPUs, " +
			"counts as several, and a batch as one."
		exemplars = "Each dot opens the trace of a request."
		heldHelp  = "Light mode: the time for which work held a stream, with the gaps between its kernels. "
		basisHelp = " In light mode it rests on held time, and otherwise on busy time."
		restHelp  = "An estimate. With all services chosen, the parts add up to what the GPUs drew."
	)
	return board{
		name:  "operations",
		title: "GPU time per operation",
		variables: []variable{
			filter("service", "Service", series(semconv.MetricRecordsSeen), "job"),
			text("label", "Split by", "tenant"),
		},
		panels: append([]panel{
			{
				style:   dotted,
				title:   "Held time of a request, 99th percentile",
				unit:    "s",
				help:    heldHelp + exemplars,
				queries: []query{{"{{gpu_operation}}", quantile("0.99", semconv.MetricOperationHeldTime)}},
			},
			{
				style:   dotted,
				title:   "GPU time of a request, 99th percentile",
				unit:    "s",
				help:    exemplars + windowsOnly,
				queries: []query{{"{{gpu_operation}}", quantile("0.99", semconv.MetricOperationTime)}},
			},
			{
				style:   dotted,
				title:   "Wait for the GPU, 99th percentile",
				unit:    "s",
				help:    exemplars,
				queries: []query{{"{{gpu_operation}}", quantile("0.99", semconv.MetricOperationQueueWait)}},
			},
			{
				style: stacked,
				title: "What the cost rests on",
				unit:  "none",
				help:  "GPU-seconds a second, as the senders claim them: held time for light, and busy time for full.",
				queries: []query{
					{
						"{{gpu_capture_level}}",
						sum("gpu_capture_level", rate(series(semconv.MetricCostTime, traced, ofService))),
					},
				},
			},
			{
				style:   stacked,
				title:   "GPU-seconds a second by operation",
				unit:    "none",
				help:    "1 is one GPU that is always in use." + basisHelp,
				queries: []query{{"{{gpu_operation}}", seconds(operation)}},
			},
			{
				style: stacked,
				title: "Joules a second by operation",
				unit:  "watt",
				help:  restHelp,
				queries: []query{
					{"{{gpu_operation}}", joules(operation)},
					{"(idle or untraced)", rest},
				},
			},
			{
				style:   stacked,
				title:   "GPU-seconds a second by $label",
				unit:    "none",
				help:    "Any attribute of the scopes, with _ for each dot; or job." + basisHelp,
				queries: []query{{"{{$label}}", seconds("$label")}},
			},
			{
				style: stacked,
				title: "Joules a second by $label",
				unit:  "watt",
				help:  restHelp,
				queries: []query{
					{"{{$label}}", joules("$label")},
					{"(idle or untraced)", rest},
				},
			},
			{
				style:   lines,
				title:   "GPU-seconds per request",
				unit:    "s",
				help:    perRequest + basisHelp,
				queries: []query{{"{{gpu_operation}}", ratio(seconds(operation), requests)}},
			},
			{
				style:   lines,
				title:   "Joules per request",
				unit:    "joule",
				help:    perRequest,
				queries: []query{{"{{gpu_operation}}", ratio(joules(operation), requests)}},
			},
			{
				style:   lines,
				title:   "Requests",
				unit:    "reqps",
				help:    perRequest,
				queries: []query{{"{{gpu_operation}}", requests}},
			},
			{
				style:   bars,
				title:   "Device time by operation",
				unit:    "s",
				help:    "In the time range. Work that overlaps counts in full." + windowsOnly,
				queries: []query{{"{{gpu_operation}}", longest(semconv.MetricOperationTime)}},
			},
			{
				style:   bars,
				title:   "Held time by operation",
				unit:    "s",
				help:    heldHelp + "In the time range.",
				queries: []query{{"{{gpu_operation}}", longest(semconv.MetricOperationHeldTime)}},
			},
		}, findingsRow()...),
	}
}
