//go:build linux

package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/attrs"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otelenv"
	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpsink"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/hardware"
	"github.com/otelgpu/opentelemetry-gpu/internal/pipeline"
)

// A machine runs the pipeline of the devices' readings, and exports them under the agent's own resource.
type machine struct {
	monitor podMonitor
	sink    *otlpsink.Sink

	mu       sync.Mutex // The goroutine of a process that has ended reads too.
	pipeline *pipeline.Machine
}

func (a *Agent) newMachine() *machine {
	own := ownResource()
	sink := otlpsink.New(context.Background(), a.options.Queue.Lane(), own)
	sink.SetMetricsInterval(a.options.MetricsInterval)
	monitor := hardware.Start(context.Background(), a.options.Hardware, a.warn)
	return &machine{
		monitor:  podMonitor{Monitor: monitor, processes: &a.processes},
		sink:     sink,
		pipeline: pipeline.NewMachine(attrs.FromOTel(own.Attributes()), a.outputs(sink)),
	}
}

// ownResource describes the agent. It takes the place from the standard variables,
// but not the service: under `otelgpu run`, those name the program's service.
func ownResource() *resource.Resource {
	hostname, _ := os.Hostname()
	list := []attribute.KeyValue{attribute.String("host.name", hostname)}
	node := os.Getenv("K8S_NODE_NAME")
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		node = cmp.Or(node, os.Getenv("NODE_NAME"))
	}
	if node != "" {
		list = append(list, attribute.String("k8s.node.name", node))
	}
	list = append(list, (&otelenv.Reader{}).Resource()...)
	list = append(list,
		attribute.String("service.name", "otelgpu"),
		attribute.String("service.instance.id", fmt.Sprintf("%s:%d", hostname, os.Getpid())))
	return resource.NewSchemaless(list...)
}

func (m *machine) readUntil(stop <-chan struct{}) {
	ticker := time.NewTicker(pipeline.ReadInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.read()
		case <-stop:
			return
		}
	}
}

func (m *machine) read() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pipeline.Drain(m.monitor)
}

// refresh makes the readings reach the present, so that the last work of a process that has ended gets its energy.
func (m *machine) refresh() {
	m.monitor.Refresh()
	m.read()
}

// close must come after readUntil and the processes' pipelines have ended.
func (m *machine) close() {
	m.monitor.Close()
	m.read()
	m.pipeline.Close()
	_, _ = m.sink.Close() // A lane never fails.
}
