package main

import (
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// pods shows cost and device memory by Kubernetes namespace and pod.
func pods() board {
	const (
		namespace   = "k8s_namespace_name"
		pod         = "k8s_namespace_name, k8s_pod_name"
		inNamespace = `k8s_namespace_name=~"$namespace"`
		inAPod      = `k8s_pod_name!=""`

		namespaceLegend = "{{k8s_namespace_name}}"
		podLegend       = "{{k8s_namespace_name}}/{{k8s_pod_name}}"

		timeHelp   = "1 is one GPU that is always in use. In light mode it rests on held time."
		energyHelp = "An estimate of what the pods' work drew. Idle time belongs to no pod."
		memoryHelp = "As the driver counts it for the traced processes, with their allocators' caches."
	)
	claims := func(m *semconv.Metric) string { return rate(series(m, traced, inNamespace, inAPod)) }
	seconds := withinSupply(semconv.MetricCostTime, "1", claims(semconv.MetricCostTime))
	power := perDevice(rate(series(semconv.MetricEnergy)))
	joules := withinSupply(semconv.MetricCostEnergy, power, claims(semconv.MetricCostEnergy))
	memory := perDevice(level(series(semconv.MetricProcessMemory, inNamespace, inAPod)), pod, "process_pid")
	inRange := func(m *semconv.Metric) string {
		return ranking(sum(namespace, total(series(m, traced, inNamespace, inAPod))))
	}
	byNamespaceAndPod := func(what, unit, help, expr string) []panel {
		return []panel{
			{
				style:   stacked,
				title:   what + " by namespace",
				unit:    unit,
				help:    help,
				queries: []query{{namespaceLegend, sum(namespace, expr)}},
			},
			{
				style:   lines,
				title:   what + " by pod",
				unit:    unit,
				help:    help,
				queries: []query{{podLegend, top(sum(pod, expr))}},
			},
		}
	}
	panels := byNamespaceAndPod("GPU-seconds a second", "none", timeHelp, seconds)
	panels = append(panels, byNamespaceAndPod("Joules a second", "watt", energyHelp, joules)...)
	panels = append(panels, byNamespaceAndPod("Device memory", "bytes", memoryHelp, memory)...)
	return board{
		name:      "pods",
		title:     "GPU use by pod",
		variables: []variable{filter("namespace", "Namespace", series(semconv.MetricRecordsSeen), namespace)},
		panels: append(panels,
			panel{
				style:   bars,
				title:   "GPU time of each namespace",
				unit:    "s",
				help:    "In the time range, with the pods that have ended.",
				queries: []query{{namespaceLegend, inRange(semconv.MetricCostTime)}},
			},
			panel{
				style:   bars,
				title:   "Energy of each namespace",
				unit:    "joule",
				help:    "In the time range. " + energyHelp,
				queries: []query{{namespaceLegend, inRange(semconv.MetricCostEnergy)}},
			},
		),
	}
}
