//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/receiver"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A stack is that of docker-compose.yml, with a plain OTLP receiver in Tempo's place.
type stack struct {
	prometheus
	jaeger    jaeger
	tempo     *receiver.Receiver
	collector map[string]string // its listeners
	logged    func() []byte     // by the Collector
}

func startReceiver(t *testing.T) *receiver.Receiver {
	r, err := receiver.Start()
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

func startStack(t *testing.T) *stack {
	s := &stack{prometheus: startPrometheus(t), jaeger: startJaeger(t), tempo: startReceiver(t)}
	s.collector = freeAddresses(t, "OTLP_GRPC", "OTLP_HTTP")
	s.logged = start(t, "collector", s.collector, []string{
		"JAEGER_ENDPOINT=" + strings.TrimPrefix(s.jaeger["OTLP_GRPC"], "http://"),
		"TEMPO_ENDPOINT=" + s.tempo.Address,
		"METRICS_ENDPOINT=" + string(s.prometheus) + "/api/v1/otlp",
	}, "--config", examples+"otel-collector/collector.yaml")
	return s
}

func endpoint(address string) []string {
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + address}
}

// replay sends recordings so that they end about when it began, and returns a
// time just after their end, once Prometheus has all their metrics.
func (s *stack) replay(t *testing.T, paths ...string) (after time.Time) {
	run(t, endpoint(s.collector["OTLP_GRPC"]), command, append([]string{"replay", "--now"}, paths...)...)

	// The Collector keeps metrics in order, so this one comes last.
	const marker = `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[` +
		`{"name":"last","gauge":{"dataPoints":[{"timeUnixNano":"%d","asInt":"1"}]}}]}]}]}`
	body := strings.NewReader(fmt.Sprintf(marker, time.Now().UnixNano()))
	response, err := http.Post("http://"+s.collector["OTLP_HTTP"]+"/v1/metrics", "application/json", body)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, 1.0, s.total(t, "last", time.Now()), "the metrics have not arrived")
	}, pollLimit, pollEvery)
	log := string(s.logged())
	require.NotContains(t, log, "\terror\t", "the Collector lost something")
	require.NotContains(t, log, "Partial success", "the Collector lost something")
	end := s.total(t, `max(timestamp(otelgpu_records_seen_total) or timestamp(hw_energy_joules_total))`, time.Now())
	return time.UnixMilli(int64(end * 1000)).Add(time.Second)
}

func TestARealRecordingOfActivity(t *testing.T) {
	s := startStack(t)
	end := s.replay(t, realActivity)
	s.expect(t, "Launches by kernel", end, nil, 0, map[string]float64{"matvec": 416, "softsign": 416, "accumulate": 16})
	s.expect(t, "Device time by operation", end, nil, 1e-3,
		map[string]float64{"POST /infer": 20.82e-3, "POST /generate": 4.78e-3})
	s.expect(t, "Records with no scope", end, nil, 0, map[string]float64{"no_scope": 2})
	assert.InEpsilon(t, 6.873176e-3, s.total(t, "gpu_cost_time_seconds_total", end), 1e-4)
	s.checkFacts(t, readFacts(t, realActivity), end)
	s.checkPanels(t, end, func(d dashboard, p panel) bool {
		return (d.Title == "Top kernels" || d.Title == "otelgpu health") && !heldPanels(d, p)
	})
	s.checkSilence(t, end)
	s.checkExemplars(t, end, fullPanels)

	const spans = 155
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, spans, len(s.tempo.Spans()), "towards Tempo")
		assert.Equal(t, spans, len(s.jaeger.service(t, "example-service")), "in Jaeger")
	}, pollLimit, pollEvery)
}

func TestARealRecordingWithCounters(t *testing.T) {
	startStack(t).checkAll(t, realCounters, func(d dashboard, p panel) bool {
		return fullPanels(d, p) && !exactPanels(d, p)
	})
}

// An agent takes no exact counters, so they have a recording of their own.
func TestARealRecordingWithExactCounters(t *testing.T) {
	startStack(t).checkAll(t, realExact, exactPanels)
}

// A selection says which panels must have data.
type selection func(dashboard, panel) bool

// heldPanels have data only in light mode, servingPanels only for an engine, and rankPanels only for a distributed job.
// fullPanels are all the others.
func heldPanels(_ dashboard, p panel) bool    { return strings.Contains(p.Title, "Held time") }
func servingPanels(d dashboard, _ panel) bool { return d.Title == "Model serving" }
func rankPanels(d dashboard, _ panel) bool    { return d.Title == "Ranks" }

func fullPanels(d dashboard, p panel) bool {
	return !heldPanels(d, p) && !servingPanels(d, p) && !podPanels(d, p) && !rankPanels(d, p)
}

// madeUpPanels leaves out the estimate of overhead too, which the made-up GPU's vendor has none of.
func madeUpPanels(d dashboard, p panel) bool {
	return fullPanels(d, p) && !strings.Contains(p.Targets[0].Expr, "otelgpu_overhead_")
}

func exactPanels(_ dashboard, p panel) bool {
	return strings.Contains(p.Targets[0].Expr, "gpu_kernel_counter_") || strings.Contains(p.Targets[0].Expr, "$exact")
}

func TestAMadeUpRecordingWithCounters(t *testing.T) {
	s := startStack(t)
	path := madeUp{name: "alone", length: 2 * time.Minute, works: true}.write(t)
	steady := s.checkAll(t, path, madeUpPanels).Add(-30 * time.Second)
	for title, want := range map[string]map[string]float64{
		"GPUs":                              {"": 1},
		"Utilisation":                       {madeUpGPU: 0.8},
		"PCIe and NVLink":                   {"pcie receive": 1e9},
		"GPU-seconds a second by operation": {"infer": 0.6, "embed": 0.2},
		"GPU-seconds a second by $label":    {"acme": 0.6, "zenith": 0.2},
		"GPU-seconds per request":           {"infer": 0.06, "embed": 0.02},
		"Requests":                          {"infer": 10, "embed": 10},
		"Mean length of a kernel":           {"gemm": 0.06, "gather": 0.02},
		"SM activity":                       {madeUpGPU + " driver": 0.75, madeUpGPU + " sampling": 0.8},
		"Tensor activity":                   {madeUpGPU + " sampling": 0.54},
		"What limits each operation":        {"infer: compute": 0.6, "embed: memory": 0.2},
		"Records dropped":                   {"none": 0},
		"Coverage":                          {"made-up": 1},
	} {
		s.expect(t, title, steady, nil, 0.02, want)
	}
	s.expect(t, "Sampled: $sampled", steady, variables{"sampled": "gpu_counter_dram_bytes_sum_total"}, 0.02,
		map[string]float64{madeUpGPU: 2e8})
	s.expect(t, "Sampled: $sampled", steady, variables{"sampled": "gpu_counter_sm_pct_percent"}, 0.02,
		map[string]float64{madeUpGPU: 80})
	joules := s.checkEnergyShares(t, steady)
	s.expect(t, "Joules per request", steady, nil, 0.02, map[string]float64{
		"infer": joules["infer"] / 10,
		"embed": joules["embed"] / 10,
	})
}

// Two runs, each with a reader of its own, and an agent all report the GPU. The
// runs are time-sliced, so each sees its kernels take 80% of the time.
func TestThreeSendersDoNotMultiplyAGPU(t *testing.T) {
	s := startStack(t)
	length := 2 * time.Minute
	end := s.replay(t, madeUp{name: "run-1", length: length, works: true}.write(t),
		madeUp{name: "run-2", length: length, works: true}.write(t), madeUp{name: "agent", length: length}.write(t))
	steady := end.Add(-30 * time.Second)
	joules := madeUpWatts * length.Seconds()
	energy := s.total(t, "hw_energy_joules_total", end)
	claimed := s.total(t, "rate(gpu_cost_time_seconds_total[40s])", steady)
	// Unless the senders together report too much, this would not test the dashboards.
	require.InEpsilon(t, 3*joules, energy, 1e-9)
	require.InEpsilon(t, 1.6, claimed, 0.02)
	s.expect(t, "Energy used", end, nil, 1e-9, map[string]float64{"": joules})
	for title, want := range map[string]map[string]float64{
		"GPUs":                              {"": 1},
		"Power now":                         {"": madeUpWatts},
		"Power":                             {madeUpGPU: madeUpWatts, "limit": madeUpWatts},
		"PCIe and NVLink":                   {"pcie receive": 1e9},
		"Memory by process":                 {"7 on " + madeUpGPU: 19e9},
		"GPU-seconds a second by operation": {"infer": 0.75, "embed": 0.25},
	} {
		s.expect(t, title, steady, nil, 0.01, want)
	}
	s.expect(t, "Sampled: $sampled", steady, variables{"sampled": "gpu_counter_dram_bytes_sum_total"}, 0.02,
		map[string]float64{madeUpGPU: 2e8})
	s.checkEnergyShares(t, steady)
	s.checkPanels(t, end, madeUpPanels)
}

// The work runs on a second partition of the card, which has no energy of its own.
func TestThePartitionsOfACardShareItsPower(t *testing.T) {
	devices := append(slices.Clone(madeUpDevices), activity.Device{Index: 1, ID: "GPU-made-up-partition"})
	partition := func(_ time.Duration, hardware, process *activity.Batch) {
		if hardware.Devices != nil {
			hardware.Devices = devices
			process.Devices = devices
		}
		for i := range process.Records {
			process.Records[i].Device = 1
		}
		for _, d := range devices {
			share := reading(semconv.MetricCardShare, hardware.Time, 0.5, semconv.HWParent.String(madeUpGPU))
			share.Device = d.Index
			hardware.Counters = append(hardware.Counters, share)
		}
	}
	s := startStack(t)
	end := s.replay(t, madeUp{name: "partitioned", length: 2 * time.Minute, works: true, alter: partition}.write(t))
	s.checkEnergyShares(t, end.Add(-30*time.Second))
}

// checkEnergyShares checks that the made-up GPU's shares add up to its power, and returns them.
func (s *stack) checkEnergyShares(t *testing.T, at time.Time) map[string]float64 {
	const rest = "(idle or untraced)"
	got := s.shown(t, "Joules a second by operation", at, nil)
	assert.Len(t, got, 3)
	assert.InEpsilon(t, madeUpWatts, got["infer"]+got["embed"]+got[rest], 0.01, got)
	assert.InEpsilon(t, 3, got["infer"]/got["embed"], 0.02, got)
	s.expect(t, "Joules a second by $label", at, nil, 1e-6, map[string]float64{
		"acme":   got["infer"],
		"zenith": got["embed"],
		rest:     got[rest],
	})
	return got
}

// checkAll sends the recording of a healthy GPU with readings and counters.
func (s *stack) checkAll(t *testing.T, path string, wanted selection) (end time.Time) {
	end = s.replay(t, path)
	s.checkFacts(t, readFacts(t, path), end)
	s.checkPanels(t, end, wanted)
	s.checkSilence(t, end)
	s.checkExemplars(t, end, fullPanels)
	return end
}

// checkFacts compares the dashboards with the plain sums over a recording.
func (s *stack) checkFacts(t *testing.T, f facts, end time.Time) {
	const bars = 20
	for title, want := range map[string]map[string]float64{
		"Device time by kernel":  f.seconds,
		"Launches by kernel":     f.launches,
		"Instructions by kernel": f.instructions,
		"DRAM bytes by kernel":   f.dramBytes,
	} {
		got := s.shown(t, title, end, nil)
		assert.Len(t, got, min(len(want), bars), title)
		for kernel, value := range got {
			assert.InDelta(t, want[kernel], value, 1e-9*want[kernel], "%s: %s", title, kernel)
		}
	}
	assert.InDelta(t, f.joules, s.shown(t, "Energy used", end, nil)[""], 1e-9*f.joules)
	assert.InDelta(t, f.joules, s.total(t, "gpu_cost_energy_joules_total", end), 0.01*f.joules)
}

// checkPanels checks that each query of the selected panels gives data.
func (s *stack) checkPanels(t *testing.T, end time.Time, wanted selection) {
	asked := map[string]bool{}
	for _, d := range dashboards(t) {
		d.Panels = slices.DeleteFunc(d.Panels, func(p panel) bool { return !wanted(d, p) })
		if len(d.Panels) == 0 {
			continue
		}
		for _, v := range d.choices(t, s.prometheus) {
			for _, panel := range d.Panels {
				for _, target := range panel.Targets {
					expr := v.expand(t, target.Expr)
					from := end.Add(-5 * time.Minute)
					if target.Instant {
						from = end
					}
					if !asked[expr] && len(s.over(t, expr, from, end)) == 0 {
						t.Errorf("%s, %s: no data from %s", d.Title, panel.Title, expr)
					}
					asked[expr] = true
				}
			}
		}
	}
	require.NotEmpty(t, asked, "no panel was chosen")
	t.Logf("%d queries were run", len(asked))
}

// checkSilence checks that no alert fires now, nor at any time of the recording.
func (s *stack) checkSilence(t *testing.T, end time.Time) {
	for _, r := range s.rules(t) {
		fired := s.over(t, r.Query, end.Add(-5*time.Minute), end.Add(time.Minute))
		assert.Nil(t, fired, r.Name)
		assert.Empty(t, r.Alerts, r.Name)
	}
}

// checkExemplars follows dots of each selected panel that has them to their spans in Jaeger.
func (s *stack) checkExemplars(t *testing.T, end time.Time, wanted selection) {
	v := builtIn()
	followed := 0
	v["service"] = ".*"
	for _, d := range dashboards(t) {
		for _, panel := range d.Panels {
			if !panel.Targets[0].Exemplar || !wanted(d, panel) {
				continue
			}
			var found []struct{ Exemplars []struct{ Labels labels } }
			s.get(t, "query_exemplars", url.Values{
				"query": {v.expand(t, panel.Targets[0].Expr)},
				"end":   {stamp(end)},
			}, &found)
			require.NotEmpty(t, found, "%s has no exemplars", panel.Title)
			for _, bucket := range found {
				ids := bucket.Exemplars[0].Labels
				require.EventuallyWithT(t, func(t *assert.CollectT) {
					require.True(t, s.jaeger.has(t, ids["trace_id"]), "Jaeger lacks %v", ids)
					var spanIDs []string
					for _, span := range s.jaeger.query(t, "traces/"+ids["trace_id"]) {
						spanIDs = append(spanIDs, span.ID)
					}
					assert.Contains(t, spanIDs, ids["span_id"])
				}, pollLimit, pollEvery)
				followed++
			}
		}
	}
	require.Positive(t, followed, "no panel has exemplars")
	t.Logf("%d exemplars were found in Jaeger", followed)
}
