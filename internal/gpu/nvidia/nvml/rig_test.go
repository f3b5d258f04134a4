package nvml

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/dl"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/nvmltest"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A rig is a source on the fake library, with a clock that the test moves.
type rig struct {
	*nvmltest.Fake
	t      *testing.T
	source *Source
	now    int64
	batch  activity.Batch
	ends   map[string]int64
	known  map[uint32]bool
	states map[uint32]string // the series of hw.status that is 1, which values leaves out
}

// values holds a reading by series, each as `device metric dimension...`.
type values map[string]float64

func start(t *testing.T, settings ...string) *rig { return startOn(t, nvmltest.Build(t), settings...) }

func startOn(t *testing.T, fake *nvmltest.Fake, settings ...string) *rig {
	t.Helper()
	r := &rig{
		Fake:   fake,
		t:      t,
		now:    1e18,
		ends:   map[string]int64{},
		known:  map[uint32]bool{},
		states: map[uint32]string{},
	}
	r.Set(append([]string{"millijoules=1e9"}, settings...)...)
	var err error
	r.source, err = open(r.Path, func() int64 { return r.now })
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.source.Close() })
	return r
}

// try reads after a while, and holds each sample to the contract.
func (r *rig) try(after time.Duration, settings ...string) (values, error) {
	r.t.Helper()
	r.Set(settings...)
	r.now += int64(after)
	r.batch.Reset()
	err := r.source.Read(&r.batch)
	for _, d := range r.batch.Devices {
		r.known[d.Index] = true
	}
	got := values{}
	metrics := semconv.Metrics()
	for _, s := range r.batch.Counters {
		i := slices.IndexFunc(metrics, func(m *semconv.Metric) bool { return m.Device && m.Name == s.Name })
		require.GreaterOrEqual(r.t, i, 0, "%s is no device metric", s.Name)
		require.Len(r.t, s.Dimensions, countDriversAttributes(metrics[i]), s.Name)
		require.True(r.t, r.known[s.Device], "%+v is of an unknown device", s)
		m := metrics[i]
		series := fmt.Sprint(s.Device, " ", s.Name)
		for j, d := range s.Dimensions {
			require.Equal(r.t, string(m.Attributes[j]), d.Key, s.Name)
			series += fmt.Sprint(" ", d.Value)
		}
		if m == semconv.MetricStatus {
			if s.Value == 1 {
				r.states[s.Device] = series
			}
			continue
		}
		require.NotContains(r.t, got, series)
		require.Equal(r.t, r.now, s.End, series)
		require.LessOrEqual(r.t, s.Start, s.End, series)
		require.True(r.t, s.Value >= 0 && (m.Unit != "1" || s.Value <= 1), "%s is %v", series, s.Value)
		end, seen := r.ends[series]
		if seen && m.Instrument == semconv.Counter {
			require.Equal(r.t, end, s.Start, "%s must start where its last sample ended", series)
		}
		got[series] = s.Value
		r.ends[series] = s.End
	}
	return got, err
}

func (r *rig) read(after time.Duration, settings ...string) values {
	r.t.Helper()
	got, err := r.try(after, settings...)
	require.NoError(r.t, err)
	return got
}

// fail reads after a second, and expects an error with this text.
func (r *rig) fail(text string, settings ...string) values {
	r.t.Helper()
	got, err := r.try(time.Second, settings...)
	require.ErrorContains(r.t, err, text)
	return got
}

// expect compares all the series that start with prefix.
func (r *rig) expect(got values, prefix string, want values) {
	r.t.Helper()
	part := values{}
	for series, v := range got {
		if rest, ok := strings.CutPrefix(series, prefix); ok {
			part[strings.TrimSpace(rest)] = v
		}
	}
	require.InDeltaMapValues(r.t, want, part, 1e-9, "under %q:\n got %v\nwant %v", prefix, part, want)
}

func (r *rig) span(metric *semconv.Metric) time.Duration {
	i := slices.IndexFunc(r.batch.Counters, func(s activity.CounterSample) bool { return s.Name == metric.Name })
	return time.Duration(r.batch.Counters[i].End - r.batch.Counters[i].Start)
}

func (r *rig) calls(function string) int32 {
	return r.source.library.Func("fake_calls").Call(uintptr(unsafe.Pointer(dl.CString(function))))
}

func (r *rig) allocations() int32 { return r.source.library.Func("fake_allocations").Call() }

// countDriversAttributes leaves out the attributes of a process's pod, which the driver does not know.
func countDriversAttributes(m *semconv.Metric) (count int) {
	for _, key := range m.Attributes {
		if !strings.HasPrefix(string(key), "k8s.") {
			count++
		}
	}
	return count
}
