package nvml

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/reading"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/nvmltest"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	second = time.Second
	mib    = 1 << 20
	gib    = 1 << 30
)

func TestEveryMetric(t *testing.T) {
	r := start(t, "corrected=5", "field138=100", "field139=100", "xids=3")
	got := r.read(2*second, "millijoules=1000600500", "corrected=7", "field138=103", "field139=105", "reasons=0x104")
	r.expect(got, "0 ", values{
		"hw.gpu.utilization general":     .5,
		"hw.gpu.utilization encoder":     .01,
		"hw.gpu.utilization decoder":     .02,
		"hw.gpu.memory.usage":            20 * gib,
		"hw.gpu.memory.limit":            80 * gib,
		"hw.gpu.memory.utilization":      .25,
		"gpu.process.count":              1,
		"gpu.process.memory.usage 1000":  mib,
		"hw.power gpu":                   300,
		"gpu.power.limit":                700,
		"hw.energy gpu":                  600.5,
		"hw.temperature core":            60,
		"hw.temperature memory":          70,
		"gpu.clock.frequency sm":         1.5e9,
		"gpu.clock.frequency memory":     2.5e9,
		"gpu.throttled power_cap":        1,
		"gpu.throttled clock_setting":    1,
		"gpu.throttled power_brake":      0,
		"gpu.throttled idle":             0,
		"gpu.throttled thermal_software": 0,
		"gpu.throttled thermal_hardware": 0,
		"gpu.throttled hardware":         0,
		"gpu.throttled sync_boost":       0,
		"hw.errors gpu corrected":        2,
		"hw.errors gpu uncorrected":      0,
		"hw.gpu.io transmit nvlink":      3 << 10,
		"hw.gpu.io receive nvlink":       5 << 10,
		"hw.gpu.io transmit pcie":        2 * 20 * mib,
		"hw.gpu.io receive pcie":         2 * 21 * mib,
		"gpu.sm.activity driver":         .02,
		"gpu.sm.occupancy driver":        .03,
		"gpu.tensor.activity driver":     .05,
		"gpu.dram.activity driver":       .1,
		"gpu.fp.activity driver fp64":    .11,
		"gpu.fp.activity driver fp32":    .12,
		"gpu.fp.activity driver fp16":    .13,
	})
	require.Equal(t, []activity.Device{{ID: nvmltest.ID(0), Vendor: "NVIDIA", Model: "Fake GPU"}}, r.batch.Devices)
	for metric, want := range map[*semconv.Metric]time.Duration{
		semconv.MetricEnergy:       2 * second,
		semconv.MetricPower:        2 * second,
		semconv.MetricUtilization:  2 * second,
		semconv.MetricThrottled:    2 * second,
		semconv.MetricSMActivity:   2 * second,
		semconv.MetricTemperature:  0,
		semconv.MetricMemoryUsage:  0,
		semconv.MetricClock:        0,
		semconv.MetricProcessCount: 0,
	} {
		assert.Equal(t, want, r.span(metric), metric.Name)
	}
	assert.Len(t, r.read(time.Minute), len(got), "after a scan")
	assert.Empty(t, r.batch.Devices, "after a scan")
}

func TestUtilizationByProcess(t *testing.T) {
	const series = "0 gpu.process.utilization"
	r := start(t, "processes=3", "busy_processes=3")
	r.expect(r.read(second), series, values{}) // A driver that never has a sample does not say that all are idle.
	r.expect(r.read(second, "busy0=20", "busy2=60"), series, values{"1000": .2, "1001": 0, "1002": .6})
	assert.Equal(t, second, r.span(semconv.MetricProcessUtilization))
	r.expect(r.read(second, "busy0=0", "busy2=4000"), series, values{"1000": 0, "1001": 0, "1002": 0})

	refused := start(t, "nvmlDeviceGetProcessUtilization=4", "busy_processes=1", "busy0=20")
	refused.expect(refused.read(second), series, values{})
}

func TestOpenSaysWhyNot(t *testing.T) {
	refused := func(path string, want ...string) {
		t.Helper()
		_, err := open(path, activity.Now)
		for _, text := range want {
			assert.ErrorIs(t, err, activity.ErrNotSupported)
			assert.ErrorContains(t, err, text)
		}
	}
	refused(filepath.Join(t.TempDir(), libraryName), "reading device metrics is not supported")
	refused(nvmltest.Build(t, "nvmlInit_v2").Path, "nvmlInit_v2: NVML_ERROR_FUNCTION_NOT_FOUND", "update")
	fake := nvmltest.Build(t)
	for _, c := range [][]string{
		{"nvmlInit_v2=9", "nvmlInit_v2: NVML_ERROR_DRIVER_NOT_LOADED", "kernel module"},
		{"nvmlInit_v2=18", "LIB_RM_VERSION_MISMATCH", "reboot"},
		{"nvmlInit_v2=0\ngpus=0", "finds no GPU", "nvidia-smi"},
		{"gpus=2\nnvmlDeviceGetHandleByIndex_v2=4", "NO_PERMISSION", "/dev/nvidia"},
		{"lost=1", "GPU 1: nvmlDeviceGetHandleByIndex_v2: NVML_ERROR_GPU_IS_LOST"},
	} {
		fake.Set(c[0])
		refused(fake.Path, c[1:]...)
	}
}

func TestWhatACardLacksIsLeftOut(t *testing.T) {
	r := start(t, "gpm=0", "field82=0", "field91=0", "field198.result=3", "supported_reasons=5",
		"nvmlDeviceGetTotalEnergyConsumption=3", "nvmlDeviceGetTotalEccErrors=3", "nvmlDeviceRegisterEvents=3",
		"nvmlDeviceGetMigMode=3",
		"nvmlDeviceGetEncoderCapacity=3", "nvmlDeviceGetDecoderUtilization=3",
		"nvmlDeviceGetComputeRunningProcesses_v3=4",
		"nvmlDeviceGetSamples=3", "nvmlDeviceGetEnforcedPowerLimit=3", "nvmlDeviceGetClockInfo=3", "memory=0")
	for range 10 {
		r.expect(r.read(second), "0 ", values{
			"hw.gpu.utilization general": .5,
			"hw.power gpu":               300,
			"hw.temperature core":        60,
			"gpu.throttled idle":         0,
			"gpu.throttled power_cap":    0,
		})
	}
	for function, want := range map[string]int32{
		"nvmlDeviceGetTotalEnergyConsumption": 1,
		"nvmlGpmQueryDeviceSupport":           1,
		"nvmlDeviceGetSamples":                2, // for utilisation and for power
		"nvmlEventSetCreate":                  1,
	} {
		assert.Equal(t, want, r.calls(function), function)
	}
	assert.Zero(t, r.allocations())
	r.expect(r.read(5*time.Minute, "nvmlDeviceGetComputeRunningProcesses_v3=0"), "0 gpu.process.count", values{"": 1})
}

func TestOtherDrivers(t *testing.T) {
	t.Run("old", func(t *testing.T) {
		r := startOn(t, nvmltest.Build(t, "nvmlDeviceGetMemoryInfo_v2", "nvmlDeviceGetComputeRunningProcesses_v3",
			"nvmlGpmQueryDeviceSupport",
			"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetSupportedClocksEventReasons",
			"nvmlDeviceGetTemperatureV",
			"nvmlDeviceGetRunningProcessDetailList"), "field198.result=2", "processes=2")
		got := r.read(second, "reasons=0x40")
		r.expect(got, "0 hw.gpu.memory.usage", values{"": 21 * gib})
		r.expect(got, "0 gpu.process.memory.usage", values{"1000": mib, "1001": 2 * mib})
		r.expect(got, "0 gpu.throttled thermal", values{"_hardware": 1, "_software": 0})
		r.expect(got, "0 hw.gpu.io", values{"receive nvlink": 0, "transmit nvlink": 0})
		r.expect(got, "0 gpu.sm.", nil)
	})
	t.Run("with longer process entries", func(t *testing.T) {
		r := startOn(t, nvmltest.Build(t, "nvmlDeviceGetRunningProcessDetailList"), "process_padding=8", "processes=3")
		r.expect(r.read(second), "0 gpu.process.memory.usage", values{"1000": mib, "1001": 2 * mib, "1002": 3 * mib})
	})
	t.Run("without deprecated functions", func(t *testing.T) {
		r := startOn(t, nvmltest.Build(t, "nvmlDeviceGetTemperature", "nvmlDeviceGetCurrentClocksThrottleReasons"))
		got := r.read(second)
		r.expect(got, "0 hw.temperature core", values{"": 60})
		r.expect(got, "0 gpu.throttled idle", values{"": 0})
	})
}

func TestFailuresLoseNoEnergy(t *testing.T) {
	const function = "nvmlDeviceGetTotalEnergyConsumption"
	r := start(t)
	r.read(second)
	for range maxFailures {
		got := r.fail("energy of "+nvmltest.ID(0)+": "+function+": NVML_ERROR_UNKNOWN", function+"=999")
		r.expect(got, "0 hw.energy", nil)
		r.expect(got, "0 hw.power", values{"gpu": 300})
	}
	before := r.calls(function)
	r.read(second)
	require.Equal(t, before, r.calls(function), "what keeps failing must pause")
	r.expect(r.read(10*second, function+"=0", "millijoules=1004200000"), "0 hw.energy", values{"gpu": 4200})
}

func TestWhatStopsBeingSupportedIsReported(t *testing.T) {
	r := start(t)
	for range maxFailures {
		r.fail("NVML_ERROR_NO_PERMISSION", "nvmlDeviceGetPowerUsage=4")
	}
	r.expect(r.read(time.Minute), "0 hw.power", nil)
}

func TestResetsAndWraps(t *testing.T) {
	r := start(t, "gpm=0", "corrected=9", "field197=4294967000", "field198=5")
	got := r.read(second, "millijoules=2000", "corrected=1", "field197=4", "field198=15", "field91=0")
	r.expect(got, "0 hw.energy", values{"gpu": 2})
	r.expect(got, "0 hw.errors gpu corrected", values{"": 1})
	r.expect(got, "0 hw.gpu.io", values{
		"transmit pcie":   300,
		"receive pcie":    10,
		"transmit nvlink": 0,
		"receive nvlink":  0,
	})

	r.expect(r.fail("went from 2000 to 1000000000", "millijoules=1e9"), "0 hw.energy", values{"gpu": 0})
	r.expect(r.read(time.Millisecond, "millijoules=1000070000"), "0 hw.energy", values{"gpu": 70})
}

func TestUtilizationCoversTheInterval(t *testing.T) {
	const series = "0 hw.gpu.utilization general"
	r := start(t, "samples=1", "sample1=100")
	r.expect(r.read(second, "samples=5", "sample2=10", "sample3=20", "sample4=60", "sample5=4000"), series,
		values{"": .3})
	r.expect(r.read(time.Millisecond, "utilization=60"), series, values{"": .6})
	r.expect(r.read(second, "samples=6", "sample6=90"), series, values{"": .9})
}

func TestProcesses(t *testing.T) {
	r := start(t)
	r.expect(r.read(second, "processes=0"), "0 gpu.process.", values{"count": 0})
	r.expect(r.read(second, "processes=3", "pid1=1000", "process2=-1"), "0 gpu.process.", values{"count": 3,
		"memory.usage 1000": 3 * mib})

	want := values{"count": 200}
	for i := 200 - reading.MaxProcessSeries; i < 200; i++ {
		want[fmt.Sprint("memory.usage ", 1000+i)] = float64(i+1) * mib
	}
	r.expect(r.read(second, "processes=200"), "0 gpu.process.", want)
	lost := activity.Count{Reason: semconv.ReasonSeriesLimit, N: 198 - reading.MaxProcessSeries}
	assert.Equal(t, []activity.Count{lost}, r.batch.Lost)
	r.expect(r.fail("INSUFFICIENT_SIZE", "processes=4e9"), "0 gpu.process.", nil)
}

func TestXids(t *testing.T) {
	r := start(t, "gpus=2")
	got := r.read(second, "1.xids=3", "1.xid1=48")
	r.expect(got, "0 gpu.xid.errors", nil)
	r.expect(got, "1 gpu.xid.errors", values{"31": 2, "48": 1})
	r.expect(got, "1 hw.errors", values{"gpu corrected": 0, "gpu uncorrected": 0})
	r.expect(r.fail("nvmlEventSetWait_v2", "1.xids=4", "nvmlEventSetWait_v2=999"), "1 gpu.xid.errors", nil)
	r.expect(r.read(second, "nvmlEventSetWait_v2=0"), "1 gpu.xid.errors", values{"31": 1, "48": 0})

	storm := []string{fmt.Sprint("0.xids=", maxEvents+5)}
	for i := range maxXidCodes + 2 {
		storm = append(storm, fmt.Sprintf("0.xid%d=%d", i, i))
	}
	got = r.read(second, storm...)
	r.expect(got, "0 gpu.xid.errors -1", values{"": 2})
	var all float64
	for series, n := range got {
		if strings.HasPrefix(series, "0 gpu.xid.errors") {
			all += n
		}
	}
	assert.EqualValues(t, maxEvents, all)
	r.expect(r.read(second), "0 gpu.xid.errors 31", values{"": 5})
}

func TestLostGPU(t *testing.T) {
	r := start(t, "gpus=2")
	healthy := len(r.read(second)) / 2
	got := r.fail("GPU_IS_LOST", "0.lost=1", "0.xids=1", "xid=79")
	r.expect(got, "0 ", values{"gpu.xid.errors 79": 1})
	got = r.read(second)
	r.expect(got, "0 ", values{"gpu.xid.errors 79": 0})
	assert.Len(t, got, healthy+1, "the other GPU must not suffer")
	got, err := r.try(time.Minute)
	assert.ErrorIs(t, err, errLost, "after a scan")
	assert.Len(t, got, healthy+1, "after a scan")
	r.expect(r.read(time.Minute, "0.lost=0", "0.millijoules=1000005000"), "0 hw.energy", values{"gpu": 5})

	r.expect(r.fail("GPU_IS_LOST", "nvmlEventSetWait_v2=15"), "1 hw.power", values{"gpu": 300})
}

func TestGPUsOutOfReach(t *testing.T) {
	r := start(t, "gpus=3", "0.nvmlDeviceGetHandleByIndex_v2=4", "1.lost=1")
	r.fail("GPU 1: ")
	require.Len(t, r.batch.Devices, 1)
	assert.Equal(t, nvmltest.ID(2), r.batch.Devices[0].ID)
	r.read(time.Minute, "1.lost=0")
	require.Len(t, r.batch.Devices, 1)
	assert.Equal(t, nvmltest.ID(1), r.batch.Devices[0].ID)
	assert.EqualValues(t, 1, r.batch.Devices[0].Index)
}

func TestGPM(t *testing.T) {
	r := start(t)
	r.read(second)
	r.expect(r.read(time.Millisecond), "0 gpu.sm.", nil)
	r.expect(r.fail("nvmlGpmSampleGet: NVML_ERROR_UNKNOWN", "nvmlGpmSampleGet=999"), "0 gpu.sm.", nil)
	got := r.read(999*time.Millisecond, "nvmlGpmSampleGet=0", "gpm2=100.4", "gpm3=nan", "gpm11.result=3",
		"gpm12=-1", "gpm13=inf")
	r.expect(got, "0 gpu.sm.", values{"activity driver": 1})
	r.expect(got, "0 gpu.fp.", nil)
	r.expect(got, "0 hw.gpu.io transmit pcie", values{"": 2 * 20 * mib})
	assert.Equal(t, 2*second, r.span(semconv.MetricSMActivity))
}

func TestLinksFallBack(t *testing.T) {
	t.Run("NVLink to GPM", func(t *testing.T) {
		r := start(t, "field139.result=3")
		r.expect(r.read(second), "0 hw.gpu.io", values{
			"receive nvlink":  60 * mib,
			"transmit nvlink": 61 * mib,
			"receive pcie":    21 * mib,
			"transmit pcie":   20 * mib,
		})
	})
	t.Run("not without links", func(t *testing.T) {
		r := start(t, "field139.result=3", "field91=0")
		r.expect(r.read(second), "0 hw.gpu.io", values{"receive pcie": 21 * mib, "transmit pcie": 20 * mib})
	})
	for _, broken := range []string{"gpm20.result=3\ngpm21.result=3", "nvmlGpmSampleGet=999"} {
		t.Run("PCIe to the counters", func(t *testing.T) {
			r := start(t, "field91=0", broken)
			for range maxFailures {
				_, _ = r.try(second)
			}
			got, _ := r.try(time.Minute, "field197=8", "field198=9", "gpm20.result=0", "gpm21.result=0",
				"nvmlGpmSampleGet=0")
			r.expect(got, "0 hw.gpu.io", values{"receive pcie": 9, "transmit pcie": 8})
			r.expect(r.read(second), "0 hw.gpu.io", values{"receive pcie": 0, "transmit pcie": 0})
		})
	}
}

func TestMIG(t *testing.T) {
	r := start(t, "instances=3", "102.slice=1", "101.used=1024", "101.gpm1=80", "101.gpm2=70")
	got := r.read(second)
	require.Len(t, r.batch.Devices, 4)
	assert.Equal(t, "MIG-00000000-0000-0000-0000-000000000065", r.batch.Devices[2].ID)
	r.expect(got, "0 hw.power", values{"gpu": 300})
	r.expect(got, "0 hw.gpu.io receive", values{"pcie": 21 * mib, "nvlink": 0})
	for _, absent := range []string{
		"0 hw.gpu.memory",
		"0 hw.gpu.utilization",
		"0 gpu.process",
		"0 gpu.sm",
		"2 hw.energy",
		"2 hw.gpu.io",
	} {
		r.expect(got, absent, nil)
	}
	r.expect(got, "2 hw.gpu.memory.usage", values{"": 1024})
	r.expect(got, "2 hw.gpu.utilization", values{"general": .8})
	r.expect(got, "2 gpu.sm.activity", values{"driver": .7})
	r.expect(got, "3 ", values{"gpu.process.count": 1, "gpu.process.memory.usage 1000": mib})

	// The GPU is divided anew, and a handle is used again.
	got = r.read(time.Minute, "instances=1", "100.uuid=7")
	require.Len(t, r.batch.Devices, 1)
	assert.EqualValues(t, 4, r.batch.Devices[0].Index)
	r.expect(got, "1 ", nil)
	r.expect(got, "2 ", nil)
	r.expect(got, "4 gpu.process.count", values{"": 1})

	clear(r.ends)
	got = r.read(time.Minute, "instances=0")
	r.expect(got, "4 ", nil)
	r.expect(got, "0 hw.gpu.utilization general", values{"": .5})
	assert.EqualValues(t, 3, r.allocations())
}

func TestCloseLeavesNVMLToTheProgram(t *testing.T) {
	r := start(t, "gpus=2")
	r.read(second)
	require.NoError(t, errors.Join(r.source.Close(), r.source.Close()))
	assert.Zero(t, r.allocations())
	assert.Zero(t, r.calls("nvmlShutdown"))
	_, err := r.try(second)
	assert.ErrorIs(t, err, os.ErrClosed)
}

func TestTheProgramShutsNVMLDown(t *testing.T) {
	r := start(t)
	r.read(second)
	shutDown := func() {
		require.NoError(t, r.source.library.call("nvmlShutdown"))
	}
	shutDown()
	clear(r.ends)
	r.read(second)
	r.expect(r.read(second, "millijoules=1000003000"), "0 hw.energy", values{"gpu": 3})
	shutDown()
	require.NoError(t, r.source.Close())
	assert.Zero(t, r.calls("nvmlEventSetFree"), "dead handles were freed")
}

func TestC2CTrafficIsReadWhereTheLinkExists(t *testing.T) {
	others := values{"receive pcie": 21 * mib, "transmit pcie": 20 * mib}
	r := start(t, "field91=0", "field170=10")
	r.expect(r.read(second), "0 hw.gpu.io", values{
		"receive pcie": 21 * mib, "transmit pcie": 20 * mib, "receive c2c": 101 * mib, "transmit c2c": 100 * mib,
	})
	oldDriver := start(t, "field91=0", "field170=10", "last_gpm_metric=99")
	oldDriver.expect(oldDriver.read(second), "0 hw.gpu.io", others)
}

func TestStatusFollowsTheGPU(t *testing.T) {
	r := start(t, "gpus=2")
	for _, step := range []struct{ setting, want string }{
		{"1.reasons=0x4", "ok"}, // the power cap
		{"1.reasons=0x40", "degraded"},
		{"1.reasons=0", "ok"},
		{"1.uncorrected=1", "degraded"},
		{"1.uncorrected=0", "ok"}, // after a reset
		{"1.lost=1", "failed"},
	} {
		_, _ = r.try(second, step.setting)
		assert.Equal(t, "1 hw.status gpu "+step.want+" nvidia1 580.1.2", r.states[1], "after %s", step.setting)
		assert.Equal(t, "0 hw.status gpu ok nvidia0 580.1.2", r.states[0], "after %s", step.setting)
	}
}

func TestMIGInstancesOutOfReachAreReported(t *testing.T) {
	r := start(t, "instances=2", "nvmlDeviceGetMigDeviceHandleByIndex=4")
	r.expect(r.fail("NVIDIA_MIG_MONITOR_DEVICES"), "0 hw.power", values{"gpu": 300})
}

func TestTheDriversSamplesOfPowerArePassedOnOnce(t *testing.T) {
	r := start(t)
	watts := func(after time.Duration, settings ...string) (all []float64) {
		r.Set(settings...)
		r.now += int64(after)
		var b activity.Batch
		err := r.source.Read(&b)
		require.NoError(t, err)
		for _, s := range b.Counters {
			if s.Name == semconv.MetricPower.Name {
				all = append(all, s.Value)
			}
		}
		return all
	}
	lastAt := func(after time.Duration) string { return fmt.Sprint("power_time=", (r.now+int64(after))/1e3) }
	expect := func(when string, got []float64, want ...float64) {
		t.Helper()
		assert.Equal(t, want, got, when)
	}
	expect("with no samples", watts(second), 300)

	r = start(t, "power_samples=10", "power_time=1e14")
	expect("with four new samples", watts(70*time.Millisecond, lastAt(65*time.Millisecond)), 7, 8, 9, 10)
	expect("too soon for another", watts(time.Millisecond))
	expect("once the driver has stopped", watts(second), 300)
	expect("with times of another clock", watts(second, lastAt(time.Hour)), 300)
}

func TestPCIeCountsThatWrapBetweenReadingsLoseNothing(t *testing.T) {
	r := start(t, "gpm=0", "field91=0")
	r.read(second)
	for i := 1; i <= 10; i++ {
		r.Set(fmt.Sprint("field198=", i*3*gib%(4*gib)))
		r.source.Follow()
	}
	r.expect(r.read(second), "0 hw.gpu.io", values{"receive pcie": 30 * gib, "transmit pcie": 0})
	r.expect(r.read(second), "0 hw.gpu.io", values{"receive pcie": 0, "transmit pcie": 0})
}
