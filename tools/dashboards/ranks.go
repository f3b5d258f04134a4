package main

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// These series come from the recording rules in examples/otel-collector/alerts.yaml.
const (
	lagOfRank    = "rank:gpu_collective_lag:ratio{" + ofService + "}"
	missedByRank = "communicator_rank:gpu_collective_missed:count{" + ofService + "}"
)

// ranks shows distributed jobs: their steps and collectives, and the ranks that the others wait for.
func ranks() board {
	const (
		rankLegend   = "rank {{gpu_process_rank}} {{instance}}"
		byRank       = "job, instance, gpu_process_rank"
		communicator = "gpu_collective_communicator"
		operation    = "gpu_collective_operation"
		slowHelp     = "Of the ranks that their peers wait for over 5% of the time. "
	)
	rateOf := func(m *semconv.Metric) string { return rate(series(m, ofService)) }
	ofSlowRanks := func(expr string) string {
		return fmt.Sprintf("%s and on (job, instance) %s > 0.05", expr, lagOfRank)
	}
	perRank := func(m *semconv.Metric) string { return fmt.Sprintf("avg by (job) (%s)", sum(byRank, rateOf(m))) }
	ofSteps := func(suffix string) string {
		return sum("job", rate(part(semconv.MetricStepDuration, suffix, ofService)))
	}
	parts := rate(part(semconv.MetricStepPartDuration, "_sum", ofService))
	exposed := perRank(semconv.MetricCollectiveExposedTime)
	busBytes := rateOf(semconv.MetricCollectiveBusIO)
	timeOfThoseBytes := fmt.Sprintf("%s and %s > 0", rateOf(semconv.MetricCollectiveTime), busBytes)
	waiting := level(series(semconv.MetricCollectiveWaitingTime, ofService))
	return board{
		name:      "ranks",
		title:     "Ranks",
		variables: []variable{filter("service", "Service", series(semconv.MetricCollectiveCount), "job")},
		panels: []panel{
			{
				style:   lines,
				title:   "Time of a step",
				unit:    "s",
				help:    "The mean over the ranks. Give each job a service name of its own to keep them apart here.",
				queries: []query{{"{{job}}", top(ratio(ofSteps("_sum"), ofSteps("_count")))}},
			},
			{
				style: lines,
				title: "Share of the time that the others wait for a rank",
				unit:  "percentunit",
				help: "How much less than its peers a rank waits in collectives, as the median of five minutes. " +
					"It needs the recording rules of alerts.yaml.",
				queries: []query{{rankLegend, top(lagOfRank + " > 0")}},
			},
			{
				style: lines,
				title: "Time that slow ranks lose, by finding",
				unit:  "percentunit",
				help:  slowHelp + "A finding that the other ranks have too is not the cause.",
				queries: []query{{
					rankLegend + ": {{gpu_finding}}",
					top(ofSlowRanks(sum(byRank+", gpu_finding", rateOf(semconv.MetricFindingLostTime)))),
				}},
			},
			{
				style: lines,
				title: "Host time of slow ranks, by part of the step",
				unit:  "percentunit",
				help:  slowHelp + "Host time collects where the loop waits for the GPU.",
				queries: []query{{
					rankLegend + ": {{gpu_step_part}}",
					top(ofSlowRanks(sum(byRank+", gpu_step_part", parts))),
				}},
			},
			{
				style: lines,
				title: "Share of a rank's time in collectives",
				unit:  "percentunit",
				help:  "The mean over the ranks, with the wait for the others. No compute overlaps the exposed part.",
				queries: []query{
					{"{{job}} exposed", top(exposed)},
					{"{{job}} overlapped", top(perRank(semconv.MetricCollectiveTime) + " - " + exposed)},
				},
			},
			{
				style: lines,
				title: "Bus bandwidth",
				unit:  "Bps",
				help:  "As nccl-tests reckons it. The wait for a slow rank lowers it.",
				queries: []query{{
					"{{job}} {{" + operation + "}}",
					top(ratio(sum("job, "+operation, busBytes), sum("job, "+operation, timeOfThoseBytes))),
				}},
			},
			{
				style: lines,
				title: "Longest wait in a collective that has not ended",
				unit:  "s",
				help:  "By communicator. Past --hang-after, it counts as hung.",
				queries: []query{{
					"{{job}} {{" + communicator + "}}",
					top(fmt.Sprintf("max by (job, %s) (%s) > 0", communicator, waiting)),
				}},
			},
			{
				style:   lines,
				title:   "Ranks that a hung collective waits for",
				unit:    "none",
				help:    "How many collectives each is behind. It needs the recording rules of alerts.yaml.",
				queries: []query{{rankLegend + " in {{" + communicator + "}}", top(missedByRank)}},
			},
		},
	}
}
