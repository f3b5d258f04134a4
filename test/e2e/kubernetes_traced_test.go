//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/drivertest"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/nvmltest"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// podPanels have data only for processes in pods.
func podPanels(d dashboard, _ panel) bool { return d.Title == "GPU use by pod" }

// buildAllocator returns the path of a library that needs as much static thread-local storage as jemalloc 5.3 does.
func buildAllocator(t *testing.T) string {
	const source = `
__thread char cache[2632] __attribute__((tls_model("initial-exec")));
char *thread_cache(void) { return cache; }`
	library := filepath.Join(t.TempDir(), "allocator.so")
	require.NoError(t, os.WriteFile(library+".c", []byte(source), 0o600))
	run(t, nil, "cc", "-shared", "-fPIC", "-o", library, library+".c")
	return library
}

// buildImage returns the variables of an image that has the fake driver.
func buildImage(t *testing.T) environment {
	driver := drivertest.Folder(t.TempDir())
	require.NoError(t, driver.Build())
	return environment{
		"LD_LIBRARY_PATH": "/of/the/image:" + string(driver),
		"LD_PRELOAD":      "libm.so.6",
		"PYTHONPATH":      "/of/the/image",
	}
}

// startAgent runs the containers of the agent's pod. traced is a pod that must be able to reach it.
func (n *node) startAgent(t *testing.T, traced pod, collector string, nvml *nvmltest.Fake) {
	agent := n.cluster.awaitPod(t, "otelgpu", "app.kubernetes.io/name=otelgpu-agent")
	files := agent.Spec.InitContainers[0]
	env := n.environment(t, agent, files, nil)
	// The saved path of the socket is the one that the traced pod has.
	env["OTELGPU_SOCKET"] = n.mount(t, traced, traced.Spec.Containers[0]).Replace(env["OTELGPU_SOCKET"])
	require.Subset(t, mountPaths(traced.Spec.Containers[0]), mountPaths(files), "the saved paths must hold in a pod")
	run(t, env.list(), command, files.Args...)

	main := agent.Spec.Containers[0]
	env = n.environment(t, agent, main, environment{"LD_LIBRARY_PATH": nvml.Dir})
	require.Equal(t, "["+env["OTELGPU_GROUP"]+"]", fmt.Sprint(traced.Spec.SecurityContext.SupplementalGroups))
	env["OTELGPU_GROUP"] = strconv.Itoa(os.Getgid()) // This user may be in no other group.
	env["OTEL_EXPORTER_OTLP_ENDPOINT"] = "http://" + collector
	env["OTELGPU_PROFILE_WHEN_SLOW"] = "false" // On a busy machine any request may be slow, and there is no CUPTI.
	env["OTEL_METRIC_EXPORT_INTERVAL"] = "500"
	logged := start(t, command, nil, env.list(), main.Args...)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Contains(t, string(logged()), "listening on")
	}, pollLimit, pollEvery)
}

func mountPaths(c container) (paths []string) {
	for _, m := range c.VolumeMounts {
		paths = append(paths, m.MountPath)
	}
	return paths
}

// checkTracedPods follows a Deployment and a Job from the API server to their spans and to the dashboard.
func (c *cluster) checkTracedPods(t *testing.T) {
	image := buildImage(t)
	c.do(t, "", "create", "--filename=testdata/workloads.yaml")
	c.do(t, "", "create", "configmap", "paths", "--namespace=training",
		"--from-literal=libraries="+image["LD_LIBRARY_PATH"]+":/of/the/map")
	chat := c.awaitPod(t, "serving", "app=chat")
	tune := c.awaitPod(t, "training", "app=tune")

	metrics := startPrometheus(t)
	traces := startReceiver(t)
	collector := startTierCollector(t, "collector-node.yaml", []string{
		fmt.Sprintf("TIER_RESOLVER={static: {hostnames: [%q]}}", traces.Address),
		"METRICS_ENDPOINT=" + string(metrics) + "/api/v1/otlp",
	}, nil, "OTLP_GRPC", "OTLP_HTTP")
	nvml := nvmltest.Build(t)
	nvml.Set("uuid_start=0xfa000000", "processes=0") // Its GPU is now the fake driver's first.
	n := newNode(t, c)
	n.startAgent(t, chat, collector, nvml)

	// The operator's volume holds OpenTelemetry's Python packages.
	const findPackages = "import sysconfig; print(sysconfig.get_path('purelib'), end='')"
	packages := string(run(t, nil, tool(t, "python"), "-c", findPackages))
	n.filled[operatorVolume] = packages
	server := n.startKeepingItsVariables(t, chat, image)
	trainer := n.startKeepingItsVariables(t, tune, image)
	assert.Equal(t, strings.Replace(operatorHook, operatorFolder, packages, 1), filepath.Dir(server.SiteCustomize))

	expectTraced(t, traces, server, chat, receiver.Attributes{
		"service.name":    "named-by-the-operator",
		"service.version": "7",
		"k8s.node.name":   nodeName,
	})
	expectTraced(t, traces, trainer, tune, receiver.Attributes{
		"service.name":  "trainer",
		"k8s.node.name": "its-own-name",
	})
	nvml.Set("processes=3", // The third is in no pod.
		fmt.Sprint("pid0=", server.cmd.Process.Pid), "process0=3e9",
		fmt.Sprint("pid1=", trainer.cmd.Process.Pid), "process1=5e9", "pid2=1")
	expectPodPanels(t, metrics, map[string]float64{
		"serving/" + chat.Metadata.Name:  3e9,
		"training/" + tune.Metadata.Name: 5e9,
	})
	assert.Empty(t, server.end(t))
	assert.NotContains(t, trainer.end(t), "otelgpu") // The loader misses the job's own auditor.
}

// startKeepingItsVariables starts a pod's first container, and checks that it has each variable that it would have
// without otelgpu. Two of them have one more entry.
func (n *node) startKeepingItsVariables(t *testing.T, p pod, image environment) *program {
	c := p.Spec.Containers[0]
	started := startProgram(t, n.environment(t, p, c, image))

	c.Env = slices.DeleteFunc(slices.Clone(c.Env), func(v envVar) bool {
		return strings.HasPrefix(v.Name, "OTELGPU_DEFAULT_") || strings.HasPrefix(v.Value, auditor)
	})
	own := n.environment(t, p, c, image)
	// OpenTelemetry's sitecustomize takes its own folder off the path.
	own["PYTHONPATH"] = strings.TrimPrefix(own["PYTHONPATH"], filepath.Dir(started.SiteCustomize)+":")
	got := maps.Clone(started.Env)
	for _, name := range []string{"PYTHONPATH", "LD_LIBRARY_PATH"} {
		entries := filepath.SplitList(got[name])
		others := slices.DeleteFunc(slices.Clone(entries), func(e string) bool { return strings.HasPrefix(e, n.root) })
		assert.Len(t, entries, len(others)+1, name)
		got[name] = strings.Join(others, ":")
	}
	assert.Subset(t, got, own)
	assert.Equal(t, own["LD_AUDIT"], got["LD_AUDIT"])
	return started
}

// expectTraced waits for the work of a program's first request, and checks its level and its resource.
func expectTraced(t *testing.T, traces *receiver.Receiver, started *program, p pod, resource receiver.Attributes) {
	var summary *receiver.Span
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		spans := traces.Spans()
		i := slices.IndexFunc(spans, func(s *receiver.Span) bool { return s.Parent == started.FirstSpan })
		require.GreaterOrEqual(t, i, 0, "%s has no GPU span under its request", p.Metadata.Name)
		summary = spans[i]
	}, pollLimit, pollEvery)
	assert.Equal(t, "light", summary.Attributes[semconv.CaptureLevel])
	assert.EqualValues(t, 1, summary.Int(semconv.LaunchCount))
	resource[semconv.K8sNamespaceName] = p.Metadata.Namespace
	resource[semconv.K8sPodName] = p.Metadata.Name
	resource[semconv.K8sContainerName] = p.Spec.Containers[0].Name
	resource["k8s.pod.uid"] = p.Metadata.UID
	assert.Subset(t, summary.Resource, resource)
}

// expectPodPanels waits until each panel of the dashboard shows these pods, or their namespaces, and no others.
// The pods come as namespace/name, with their device memory.
func expectPodPanels(t *testing.T, metrics prometheus, pods map[string]float64) {
	namespaces := map[string]float64{}
	for name, bytes := range pods {
		namespace, _, _ := strings.Cut(name, "/")
		namespaces[namespace] += bytes
	}
	all := dashboards(t)
	board := all[slices.IndexFunc(all, func(d dashboard) bool { return podPanels(d, panel{}) })]
	for _, p := range board.Panels {
		want := namespaces
		if strings.HasSuffix(p.Title, "by pod") {
			want = pods
		}
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			shown := metrics.shown(t, p.Title, time.Now(), nil)
			require.Len(t, shown, len(want), p.Title)
			for legend := range want {
				assert.Positive(t, shown[legend], "%s: %s", p.Title, legend)
			}
			if strings.HasPrefix(p.Title, "Device memory") {
				assert.Equal(t, want, shown, p.Title)
			}
		}, pollLimit, pollEvery)
	}
	board.choices(t, metrics) // This checks that the filter of namespaces has values.
	chosen := metrics.shown(t, "Device memory by namespace", time.Now(), variables{"namespace": "serving"})
	assert.Equal(t, map[string]float64{"serving": namespaces["serving"]}, chosen)
}

func (c *cluster) checkPodWithNoAgent(t *testing.T) {
	image := buildImage(t)
	image["LD_PRELOAD"] = buildAllocator(t) // Even a missing auditor can leave such a library no room.
	p := c.admit(t, labelled("", oneContainer))
	started := startProgram(t, newNode(t, c).environment(t, p, p.Spec.Containers[0], image))
	assert.Subset(t, started.Env, image)
	assert.NotContains(t, started.Env, "CUDA_INJECTION64_PATH")
	for line := range strings.Lines(started.end(t)) {
		assert.Regexp(t, "libotelgpu-env.so.*ignored", line, "only the loader may say anything")
	}
}
