package remote

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/keyvalue"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/launcher"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// maxChanges bounds the changes of a process's resource, since each starts its metric series afresh.
const maxChanges = 16

// These find ids in the text of /proc/self/cgroup.
var (
	containerID = regexp.MustCompile(`[/-]([0-9a-f]{64})(?:\.scope)?(?:$|[/\n])`)
	podUID      = regexp.MustCompile(`pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})`)
)

// A resource describes a process. [MaxHello] and maxChanges bound its size.
type resource struct {
	values  map[string]any
	changes int
}

// resource layers the standard variables over what can be told of the process.
func (h Hello) resource() resource {
	r := resource{values: map[string]any{}}
	r.set("service.name", strings.TrimSuffix("unknown_service:"+h["executable"], ":"))
	r.set("service.instance.id", h["host"]+":"+h["pid"]) // keeps the metrics of ranks apart
	r.set("host.name", h["host"])
	r.set("process.executable.name", h["executable"])
	r.set("container.id", firstMatch(containerID, h["cgroup"]))
	r.setNumber("process.pid", h, "pid")
	r.setNumber("process.vpid", h, "vpid")
	r.setNumber("process.parent_pid", h, "ppid")
	h.addRank(r)
	r.set(string(semconv.JobID), h.jobID())
	r.set(string(semconv.JobFixedAddress), h["NCCL_COMM_ID"])
	h.addKubernetes(r)
	pairs, _ := keyvalue.Parse(h["OTEL_RESOURCE_ATTRIBUTES"])
	for _, pair := range pairs {
		r.set(pair.Key, pair.Value)
	}
	r.set("service.name", h["OTEL_SERVICE_NAME"])
	return r
}

// addRank follows the first launcher that has given the process a rank.
func (h Hello) addRank(r resource) {
	for _, variables := range launcher.All {
		if _, ok := h.Number(variables.Rank); ok {
			r.setNumber(string(semconv.ProcessRank), h, variables.Rank)
			r.setNumber(string(semconv.ProcessLocalRank), h, variables.LocalRank)
			r.setNumber(string(semconv.ProcessWorldSize), h, variables.WorldSize)
			return
		}
	}
}

// addKubernetes takes the pod's identity from the variables that manifests commonly set, or else from the cgroup.
func (h Hello) addKubernetes(r resource) {
	// Names as plain as NODE_NAME mean this only in a pod.
	inPod := func(text string) string {
		if h["kubernetes"] == "" {
			return ""
		}
		return text
	}
	uidInCgroup := strings.ReplaceAll(firstMatch(podUID, h["cgroup"]), "_", "-")
	r.set("k8s.pod.name", cmp.Or(h["K8S_POD_NAME"], inPod(cmp.Or(h["POD_NAME"], h["host"]))))
	r.set("k8s.pod.uid", cmp.Or(h["K8S_POD_UID"], inPod(h["POD_UID"]), uidInCgroup))
	r.set("k8s.namespace.name", cmp.Or(h["K8S_NAMESPACE_NAME"], inPod(cmp.Or(h["POD_NAMESPACE"], h["namespace"]))))
	r.set("k8s.node.name", cmp.Or(h["K8S_NODE_NAME"], inPod(h["NODE_NAME"])))
	r.set("k8s.container.name", h["K8S_CONTAINER_NAME"])
	r.set("service.name", h["K8S_CONTAINER_NAME"]) // It says more than the executable's name.
}

func firstMatch(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// set passes over an empty value, so that an earlier one stays.
func (r resource) set(key, value string) {
	value = strings.TrimSpace(value)
	if key != "" && value != "" {
		r.values[key] = value
	}
}

func (r resource) setNumber(key string, h Hello, field string) {
	if n, ok := h.Number(field); ok && field != "" {
		r.values[key] = n
	}
}

// setService takes what the program's own tracer provider calls the service, and
// reports whether the resource has changed.
func (r *resource) setService(key, value string) bool {
	if !strings.HasPrefix(key, "service.") || value == "" || r.values[key] == value || r.changes == maxChanges {
		return false
	}
	r.changes++
	r.set(key, value)
	return true
}

func (r resource) appendTo(list []activity.Attribute) []activity.Attribute {
	for _, key := range slices.Sorted(maps.Keys(r.values)) {
		list = append(list, activity.Attribute{Key: key, Value: r.values[key]})
	}
	return list
}
