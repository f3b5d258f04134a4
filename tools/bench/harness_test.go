//go:build linux && cgo

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/drivertest"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/nvmltest"
)

// TestMain lets the test program stand in for a Go worker, and for the benchmarks' collector.
func TestMain(m *testing.M) {
	switch {
	case os.Getenv(tracerVariable) != "":
		main()
	case os.Getenv(drainVariable) != "":
		if err := serveDrain(); err != nil {
			log.Fatal(err)
		}
	default:
		m.Run()
	}
}

func execute(t testing.TB, words ...string) {
	t.Helper()
	output, err := exec.Command(words[0], words[1:]...).CombinedOutput()
	require.NoError(t, err, "%v\n%s", words, output)
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("this test compiles the workers")
	}
}

// onFake returns a harness whose workers find the fake driver and CUPTI.
func onFake(t *testing.T, args ...string) *harness {
	skipIfShort(t)
	dir := t.TempDir()
	fake := filepath.Join(dir, "libcuda.so.1")
	execute(t, "cc", "-shared", "-fPIC", "-pthread", "-Wl,-soname,libcuda.so.1", "-o", fake, "testdata/driver.c")
	t.Setenv("LD_LIBRARY_PATH", dir)
	t.Setenv("OTELGPU_CUPTI_PATH", fake)
	defaults := []string{"-pairs=2", "-processes=1", "-patience=1m", "-json", filepath.Join(dir, "out.json")}
	h, err := newHarness(append(defaults, args...), t.Output(), t.Output())
	require.NoError(t, err)
	return h
}

// saved returns the file's records by arm and workload.
func saved(t *testing.T, h *harness) map[string]*record {
	var r results
	text, err := os.ReadFile(h.json)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &r))
	byName := map[string]*record{}
	for _, record := range r.Records {
		byName[record.Arm+"/"+record.Workload] = record
	}
	return byName
}

func expectRecords(t *testing.T, r *record, perRequest int) {
	t.Helper()
	require.NotNil(t, r)
	assert.Len(t, r.Seconds, 2, r)
	assert.Empty(t, r.Error, r)
	assert.GreaterOrEqual(t, r.Traced, 6, r)
	assert.Equal(t, perRequest*r.Traced, r.Records, r)
}

func expectSoak(t *testing.T, r *soakResult) {
	t.Helper()
	assert.NotZero(t, r.Launched)
	assert.Equal(t, r.Launched, r.Exported)
	assert.GreaterOrEqual(t, r.UntracedMB, 1.0)
	assert.GreaterOrEqual(t, r.Program[0], 1.0)
	assert.Equal(t, 2.097152, r.Device[0])
}

func TestGoArms(t *testing.T) {
	h := onFake(t, "-soak=20ms", "-rows=tiny,graph,off,soak-sdk")
	h.plan = slices.DeleteFunc(h.plan, func(c comparison) bool { return !c.arm.inGo })
	require.NoError(t, h.run(t.Context()))
	records := saved(t, h)
	for name, perRequest := range map[string]int{
		"Go, no tracer/go-tiny":  0,
		"Go, floor/go-tiny":      1000,
		"SDK/go-tiny":            1000,
		"SDK, never on/go-tiny":  0,
		"SDK, off again/go-tiny": 0,
		"Go, floor/go-graph":     1440,
		"SDK/go-graph":           1440,
	} {
		expectRecords(t, records[name], perRequest)
	}
	expectSoak(t, h.Soaks[0])
}

func TestWithTheCommand(t *testing.T) {
	skipIfShort(t)
	command := filepath.Join(t.TempDir(), "otelgpu")
	execute(t, "go", "-C", "../..", "build", "-ldflags=-s", "-o", command, "./cmd/otelgpu")
	t.Run("the Python arms", func(t *testing.T) { testPythonArms(t, command) })
	t.Run("light mode", func(t *testing.T) { testLightArms(t, command) })
	t.Run("sampling", func(t *testing.T) { testSampling(t, command) })
}

func testSampling(t *testing.T, command string) {
	dir := nvmltest.Build(t).Dir
	fake := filepath.Join(dir, "libcuda.so.1")
	execute(t, "cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", fake,
		"../../internal/gpu/nvidia/nvperf/testdata/fake.c")
	t.Setenv("LD_LIBRARY_PATH", dir)
	t.Setenv("OTELGPU_CUPTI_PATH", fake)
	h := &trial{harness: &harness{dir: dir, options: options{otelgpu: command, hangLimit: time.Minute}}}
	worked := false
	err := h.sample(t.Context(), func() { worked = true })
	require.NoError(t, err)
	assert.True(t, worked)
}

func fetchedPython(t *testing.T) string {
	python, _ := filepath.Abs("../../.cache/python/bin/python")
	if _, err := os.Stat(python); err != nil {
		t.Skip("this test needs the Python that tools/fetch-python installs")
	}
	return python
}

func testLightArms(t *testing.T, command string) {
	h := onFake(t, "-soak=20ms", "-rows=tiny,soak-light", "-arms=light,after", "-python", fetchedPython(t),
		"-otelgpu", command)
	fakes := drivertest.Folder(t.TempDir())
	require.NoError(t, fakes.Build())
	t.Setenv("LD_LIBRARY_PATH", string(fakes))
	t.Setenv("OTELGPU_CUPTI_PATH", fakes.CUPTI())
	require.NoError(t, h.run(t.Context()))
	records := saved(t, h)
	expectRecords(t, records["light/tiny"], 1000)
	expectRecords(t, records["light, after a window/tiny"], 1000)
	assert.NotZero(t, h.Soaks[0].Launched)
	assert.Equal(t, h.Soaks[0].Launched, h.Soaks[0].Exported)

	h.dir = t.TempDir()
	require.NoError(t, build(h.dir))
	windows := h.measureWindows(t.Context(), comparison{workload: tiny, arm: light, base: none})
	windows.print(t.Output())
	assert.Empty(t, windows.Error)
	assert.Len(t, windows.Closing, measuredWindows)
	assert.InDelta(t, 0.593*measuredWindows, windows.DeviceMB, 0.01)
}

func testPythonArms(t *testing.T, command string) {
	python := fetchedPython(t)
	h := onFake(t, "-soak=20ms", "-rows=tiny,off,soak-run", "-profile", "-python", python, "-otelgpu", command)
	h.plan = slices.DeleteFunc(h.plan, func(c comparison) bool {
		return c.arm.inGo || c.needsTorch() || c.arm == runOff || c.arm.light
	})
	require.NoError(t, h.run(t.Context()))
	records := saved(t, h)
	for name, perRequest := range map[string]int{
		"no tracer/tiny":      0,
		"floor/tiny":          1000,
		"run/tiny":            1000,
		"run, off again/tiny": 0,
	} {
		expectRecords(t, records[name], perRequest)
	}
	expectSoak(t, h.Soaks[0])
	assert.GreaterOrEqual(t, h.Soaks[0].Reader[0], 1.0)
	assert.Contains(t, fmt.Sprint(h.Profiles), "libcuda.so.1")
}

func TestArmsThatFailAreReportedAndTheRestGoOn(t *testing.T) {
	h := onFake(t, "-rows=tiny")
	blind := &arm{name: "blind", tracer: bySDK, inGo: true, env: inRegions}
	awake := &arm{name: "awake", tracer: bySDK, inGo: true, off: true}
	broken := &arm{name: "broken", tracer: bySDK, inGo: true, env: []string{"OTELGPU_MODE=sideways"}}
	missing := &arm{name: "missing", tracer: byRun}
	h.plan = nil
	for _, a := range []*arm{blind, awake, broken, missing, goFloor} {
		h.plan = append(h.plan, comparison{"tiny", goTiny, a, goNone, 1})
	}
	err := h.run(t.Context())
	assert.Error(t, err, "the run succeeded")
	records := saved(t, h)
	expectRecords(t, records["Go, floor/go-tiny"], 1000)
	for a, cause := range map[*arm]string{
		blind:   "have GPU spans",
		awake:   "was to be off",
		broken:  `unknown mode "sideways"`,
		missing: "no such file",
	} {
		got := records[a.name+"/go-tiny"].Error
		assert.Contains(t, got, cause, a.name)
	}
}

func TestATracerThatSawLessThanTheFloorFails(t *testing.T) {
	e := &entry{record: &record{Captured: 10, Records: 1439}, arm: run, workload: eager}
	assert.Error(t, e.checkRecords(144))
	assert.NoError(t, e.checkRecords(143.9))
}

func TestLightModeMustCountEachLaunchOnceWithNoWindowOpen(t *testing.T) {
	s, err := newSink()
	require.NoError(t, err)
	defer s.Close()
	e := &entry{
		record:   &record{Workload: eager.Name, Traced: 10, Captured: 10, Records: 1440},
		arm:      light,
		workload: eager,
		worker:   &process{sink: s},
	}
	assert.NoError(t, e.checkLaunches(144))
	assert.NoError(t, e.checkLaunches(0))
	assert.ErrorContains(t, e.checkLaunches(143.9), "which made 1439")
	assert.ErrorContains(t, e.checkLaunches(144.1), "which made 1441")
	e.arm = lightAfter
	assert.ErrorContains(t, e.checkLaunches(144), "window captured nothing")
	s.full[eager.Name]++
	assert.ErrorContains(t, e.checkLaunches(144), "not traced in light mode")
}

func TestArmsAreChosenWithTheirUntracedBase(t *testing.T) {
	o, err := parseOptions([]string{"-rows=tiny", "-arms=always,after"}, io.Discard)
	require.NoError(t, err)
	assert.Equal(t, []*arm{none, run, lightAfter}, o.plan.arms(nil))
}

func TestAHungWorkerIsKilled(t *testing.T) {
	h := &harness{dir: t.TempDir()}
	p := h.start(t.Context(), nil, "sh", "-c", "echo stuck >&2; echo noise; echo {}; exec sleep 1000")
	defer p.stop(time.Minute)
	_, err := p.ask(command{}, time.Minute)
	require.NoError(t, err)
	_, err = p.ask(command{}, time.Millisecond)
	assert.ErrorIs(t, err, errHung)
	assert.ErrorContains(t, err, "stuck")
	assert.True(t, p.ended(time.Minute))
}

func TestBadFlags(t *testing.T) {
	badFlags := []string{
		"-rows=tiny,huge", "-rows=", "-arms=heavy", "tiny", "-pairs=2", "-processes=0", "-together=0", "-soak=-1s",
	}
	for _, bad := range badFlags {
		_, err := newHarness([]string{bad}, io.Discard, io.Discard)
		assert.Error(t, err, "%s was taken", bad)
	}
}

func TestTheFloorFlushesAsOftenAsTheLibrary(t *testing.T) {
	skipIfShort(t)
	dir := t.TempDir()
	require.NoError(t, build(dir, "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"))
	period := func(file string) string {
		text, _ := os.ReadFile(filepath.Join(dir, file))
		return string(regexp.MustCompile(`FLUSH_EVERY = \d+`).Find(text))
	}
	ours := period("workers/floor.c")
	theirs := period("inject/src/process.c")
	assert.NotEmpty(t, ours)
	assert.Equal(t, theirs, ours)
}
