package main

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/publicdata"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// These types have the keys that the manual promises of explain --json.
type (
	explanation struct {
		TraceID  string `json:"trace_id"`
		Findings []struct {
			Finding   string
			Lost      int64 `json:"lost_ns"`
			Message   string
			Advice    string
			Operation string
			Rank      *int
			TraceIDs  []string `json:"trace_ids"`
			PerStep   int64    `json:"lost_per_step_ns"`
			Cause     string
		}
		Jobs []struct {
			Ranks     int
			WorldSize int `json:"world_size"`
			Steps     int64
		}
		Ranks []struct {
			Rank          int
			Collectives   int
			Communication int64 `json:"communication_ns"`
			Overlapped    int64 `json:"overlapped_ns"`
			Exposed       int64 `json:"exposed_ns"`
		}
		usage
		Processes []struct {
			Rank int
			usage
		}
		Operations []explainedWork
		Requests   []explainedWork
		Incomplete bool
		DeviceTime []struct {
			Operation string
			Duration  int64 `json:"duration_ns"`
		} `json:"device_time"`
	}

	usage struct {
		Wall int64 `json:"wall_ns"`
		GPU  int64 `json:"gpu_ns"`
		Idle int64 `json:"idle_ns"`
	}

	explainedWork struct {
		Operation string
		Requests  int64
		Launches  int64
		usage
		Account     map[string]int64 `json:"account_ns"`
		Percentiles map[string]int64 `json:"percentiles_ns"`
	}
)

// explained runs explain --json, and checks that each account adds up and that each finding is put into words.
func explained(t *testing.T, args ...string) explanation {
	t.Helper()
	stdout, _, err := execute(t, append([]string{"explain", "--json"}, args...)...)
	require.NoError(t, err, "%q", args)
	var e explanation
	require.NoError(t, json.Unmarshal([]byte(stdout), &e))
	require.NotNil(t, e.Findings, "the findings are a list even if there are none")
	for _, work := range slices.Concat(e.Operations, e.Requests) {
		var total int64
		for _, time := range work.Account {
			total += time
		}
		assert.Equal(t, work.Wall, total, "the account of %s", work.Operation)
	}
	for _, f := range e.Findings {
		assert.NotEmpty(t, f.Message, f.Finding)
		assert.NotEmpty(t, f.Advice, f.Finding)
	}
	return e
}

func (e explanation) kinds() (kinds []string) {
	for _, f := range e.Findings {
		kinds = append(kinds, f.Finding)
	}
	return kinds
}

func (e explanation) operation(t *testing.T, name string) explainedWork {
	t.Helper()
	i := slices.IndexFunc(e.Operations, func(o explainedWork) bool { return o.Operation == name })
	require.GreaterOrEqual(t, i, 0, "%s is not among %+v", name, e.Operations)
	return e.Operations[i]
}

func TestAnEagerModelIsLaunchBoundAndWaitsBehindNothing(t *testing.T) {
	skipIfShort(t)
	for _, name := range []string{"own_llm_eager.otelgpu", "own_llm_eager_counters.otelgpu"} {
		e := explained(t, publicdata.Path(t, name))
		require.NotEmpty(t, e.Findings, name)
		assert.Equal(t, semconv.FindingLaunchBound, e.Findings[0].Finding, name)
		assert.Equal(t, "POST /generate", e.Findings[0].Operation, name)
		assert.NotContains(t, e.kinds(), semconv.FindingQueuedBehind, name)

		generate := e.operation(t, "POST /generate")
		require.EqualValues(t, 6, generate.Requests, name)
		assert.InEpsilon(t, 60e6, generate.GPU/6, 0.01, name)
		assert.InDelta(t, 22_377, generate.Launches/6, 2, name)
		assert.Zero(t, generate.Account["behind"], name)
	}
}

func TestAModelThatDecodesInAGraphIsLimitedByMemory(t *testing.T) {
	skipIfShort(t)
	e := explained(t, publicdata.Path(t, "own_llm_graph_counters.otelgpu"))
	require.NotEmpty(t, e.Findings)
	assert.Equal(t, semconv.FindingMemoryBound, e.Findings[0].Finding)
}

func TestOnlyTheLaterRequestsHadANoisyNeighbour(t *testing.T) {
	skipIfShort(t)
	path := publicdata.Path(t, "own_llm_neighbour.otelgpu")
	assert.Contains(t, explained(t, path).kinds(), semconv.FindingNoisyNeighbour)

	store, _ := replayed(t, path)
	var hadNeighbour []bool
	for _, request := range named(store, "POST /generate") {
		e := explained(t, path, "--trace", request.TraceID)
		hadNeighbour = append(hadNeighbour, slices.Contains(e.kinds(), semconv.FindingNoisyNeighbour))
	}
	assert.Equal(t, []bool{false, false, false, false, true, true, true, true}, hadNeighbour)

	// The account of a launch-bound request has far more of the neighbour's time than its finding, which says why.
	launchBound := explained(t, path, "--trace", "60646225")
	assert.Contains(t, launchBound.Findings[0].Message, "but mostly while the host was still launching")
}

func TestATrainerWithRangesGetsItsDeviceTimeByRange(t *testing.T) {
	skipIfShort(t)
	e := explained(t, publicdata.Path(t, "own_training_nvtx.otelgpu"))
	assert.Equal(t, "train_step", e.Operations[0].Operation)
	var ranges []string
	var total int64
	for _, time := range e.DeviceTime {
		ranges = append(ranges, time.Operation)
		total += time.Duration
	}
	assert.Equal(t, []string{"backward", "forward", "h2d", "optimizer", "(outside any scope)"}, ranges)
	assert.InEpsilon(t, e.GPU, total, 0.001)
	// The driver lists up to 14 processes in this recording, but they hardly met the steps after the first.
	assert.Equal(t, []string{semconv.FindingGPUBound}, e.kinds())
}

// The rank that is late idles on its host, and the other waits for it in the collectives.
func TestTheTwoRanksOfAJobWithAStragglerAreToldApart(t *testing.T) {
	skipIfShort(t)
	e := explained(t, publicdata.Path(t, "own_two_ranks.otelgpu"))
	ranks := map[string]*int{}
	for _, f := range e.Findings {
		ranks[f.Finding] = f.Rank
	}
	assert.Equal(t, new(1), ranks[semconv.FindingHostBound])
	assert.Equal(t, new(0), ranks[semconv.FindingCommunication])
}

func TestIdleTimeOfTwoRanksEqualsThePublishedFigures(t *testing.T) {
	skipIfShort(t)
	e := explained(t, publicdata.Path(t, "nv_kineto_rank1.json.gz"), publicdata.Path(t, "nv_kineto_rank0.json.gz"))
	require.Len(t, e.Processes, 2)
	for rank, want := range []usage{{Wall: 1_222_847e3, Idle: 675_191e3}, {Wall: 1_231_186e3, Idle: 651_136e3}} {
		want.GPU = want.Wall - want.Idle
		assert.Equal(t, rank, e.Processes[rank].Rank)
		assert.Equal(t, want, e.Processes[rank].usage)
	}
	assert.EqualValues(t, (675_191+651_136)*1000, e.Idle)
}

func TestTheReportLeadsWithTheFindingsOfExplain(t *testing.T) {
	text, _, err := execute(t, "explain", example)
	require.NoError(t, err)
	findings, _, _ := strings.Cut(text, "\n\n")
	require.Contains(t, findings, "FINDINGS, WORST FIRST\n1. "+explained(t, example).Findings[0].Finding)

	report, _, err := execute(t, "replay", example, "--report")
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(report, findings+"\n\n"), report)
}

func TestEachExportedTraceOfAStepCanBeExplained(t *testing.T) {
	path := write(t, t.TempDir(), "trace.json", stepTrace)
	store, _ := replayed(t, path)
	id := roots(store)[0].TraceID
	e := explained(t, path, "--trace", id[:7])
	assert.Equal(t, id, e.TraceID)
	assert.EqualValues(t, 3137+1001, e.GPU)

	moved, _ := replayed(t, path, "--now")
	assert.NotEqual(t, id, roots(moved)[0].TraceID, "a replay that is moved in time has new ids")
	other := write(t, t.TempDir(), "other.json", strings.ReplaceAll(stepTrace, `"pid":9`, `"pid":8`))
	ofOther, _ := replayed(t, other)
	assert.NotEqual(t, id, roots(ofOther)[0].TraceID, "so has the same step in another process")
}

func TestExplainKeepsAProgramsNamesAsText(t *testing.T) {
	const name = "<b>%s\x1b[2J\rstep"
	quoted, _ := json.Marshal(name)
	path := write(t, t.TempDir(), "trace.json", strings.Replace(stepTrace, `"ProfilerStep#3"`, string(quoted), 1))
	operation := explained(t, path).Operations[0].Operation
	assert.Contains(t, operation, "<b>%s\x1b")

	store, _ := replayed(t, path)
	for _, flags := range [][]string{nil, {"--trace", roots(store)[0].TraceID}} {
		text, _, err := execute(t, append([]string{"explain", path}, flags...)...)
		require.NoError(t, err)
		assert.Contains(t, text, "<b>%s\uFFFD")
		assert.False(t, strings.ContainsAny(text, "\x1b\r"), text)
	}
}

func TestExplainSaysWhatIsWrongWithItsInput(t *testing.T) {
	folder := t.TempDir()
	for want, args := range map[string][]string{
		"explain needs a recording":       {},
		"no such file":                    {filepath.Join(folder, "absent")},
		"is empty":                        {write(t, folder, "empty", "")},
		"begins with `time,value`":        {write(t, folder, "table", "time,value\n1,2\n")},
		"nothing to explain":              {write(t, folder, "idle", `{"traceEvents":[]}`), "--json"},
		`"POST /infer" is not a trace id`: {example, "--trace", "POST /infer"},
		`"" is not a trace id`:            {example, "--trace="},
		"no GPU work of the trace 1234567; its slowest trace is": {example, "--trace", "1234567", "--json"},
	} {
		stdout, _, err := execute(t, append([]string{"explain"}, args...)...)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, stdout, want)
	}
}

func TestExplainGivesWhatABrokenRecordingHoldsAndSaysSo(t *testing.T) {
	assert.False(t, explained(t, example).Incomplete)

	whole := read(t, example)
	cut := write(t, t.TempDir(), "cut", whole[:len(whole)-20])
	assert.True(t, explained(t, cut).Incomplete)
	stdout, stderr, err := execute(t, "explain", cut)
	require.NoError(t, err)
	assert.Contains(t, stderr, "cut off")
	assert.Contains(t, stdout, "records may be missing")

	assert.ErrorContains(t, errorOf(t, "explain", damagedExample(t)), "damaged")
}
