package config

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

var allUsers = []Users{SDK, SDKViewer, Run, Agent, Env, Control, Replay, ViewFiles}

func TestEachUsersDefaultsAreValidAndItsNamesDistinct(t *testing.T) {
	for _, user := range allUsers {
		settings := Defaults(user)
		require.NoError(t, settings.Validate())
		seen := map[string]bool{}
		for _, setting := range settings.Taken() {
			assert.False(t, seen[setting.Name], "%s has two rows for one user", setting.Name)
			seen[setting.Name] = true
			if value := setting.String(); value != "" {
				assert.NoError(t, setting.Set(value), "%s does not take its own value", setting.Name)
			}
		}
	}
}

func TestRowsAreComplete(t *testing.T) {
	for _, setting := range Table() {
		assert.NotEmpty(t, setting.Help, setting.Name)
		assert.NotContains(t, setting.Help, "default", "%s: the default belongs in a field of its own", setting.Name)
		assert.Equal(t, setting.Users != 0, setting.field != nil, "%s: users need a field", setting.Name)
		assert.Equal(t, setting.Users&(SDK|SDKViewer) != 0, setting.Option != "", "%s: the Go option", setting.Name)
		for _, choice := range setting.Choices {
			assert.NoError(t, setting.Set(choice), setting.Name)
		}
	}
}

func TestSomeDefaultsDifferByUser(t *testing.T) {
	assert.False(t, Defaults(SDK).Bridge.Unscoped)
	assert.True(t, Defaults(Agent).Bridge.Unscoped)
	assert.True(t, Defaults(Run).Report)
	assert.False(t, Defaults(Agent).Report)
}

func TestTheRateOfSpansIsLimitedOnlyInLiveCaptureWithoutFullDetail(t *testing.T) {
	rate := func(user Users, detail bridge.Detail) int {
		settings := Defaults(user)
		settings.Bridge.Detail = detail
		require.NoError(t, settings.Validate())
		return settings.Bridge.SpansPerSecond
	}
	assert.Equal(t, 5000, rate(Run, bridge.DetailTop))
	assert.Zero(t, rate(Run, bridge.DetailAll))
	assert.Zero(t, rate(Replay, bridge.DetailTop))
}

func TestReadEnvironment(t *testing.T) {
	t.Setenv("OTELGPU_MODE", " Region ")
	t.Setenv("OTELGPU_WINDOW", "3s")
	t.Setenv("OTELGPU_COUNTERS", "compute, memory,")
	t.Setenv("OTELGPU_GRAPH_NODES", "0")
	t.Setenv("OTELGPU_MAX_SERIES", "bad, but the flag is given")
	t.Setenv("OTELGPU_MAX_THREADS", "bad, but not for a run")
	t.Setenv("OTELGPU_SOCKET", "/of/an/outer/run")
	settings := Defaults(Run)
	require.NoError(t, settings.ReadEnvironment(func(name string) bool { return name == "max-series" }))
	assert.Equal(t, ModeRegion, settings.Mode)
	assert.Equal(t, 3*time.Second, settings.Bridge.Window)
	assert.Equal(t, []string{"compute", "memory"}, settings.Hardware.Counters)
	assert.Equal(t, GraphsWhole, settings.Graphs)
	assert.Empty(t, settings.Socket)
}

func TestABadVariableIsNamedWithWhatIsWanted(t *testing.T) {
	for variable, want := range map[string]string{
		"OTELGPU_UNSCOPED":      "want true or false",
		"OTELGPU_GRAPH_NODES":   "want true or false",
		"OTELGPU_RING_SIZE":     "want a whole number",
		"OTELGPU_RECORD_LIMIT":  "want a whole number",
		"OTELGPU_SAMPLED_SHARE": "want a number",
		"OTELGPU_WINDOW":        "want a duration such as 3s",
		"OTELGPU_MODE":          `unknown mode "x": use light, always, sampled or region`,
		"OTELGPU_DETAIL":        `unknown detail "x": use summary, top or all`,
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "x")
			settings := Defaults(SDK)
			assert.EqualError(t, settings.ReadEnvironment(nil), variable+`="x": `+want)
		})
	}
}

func TestProfileSettingsThatCannotWork(t *testing.T) {
	cases := []struct {
		name    string
		user    Users
		mode    Mode
		profile Profile
		want    string
	}{
		{"a light run", Run, ModeLight, Profile{Every: time.Minute, WhenSlow: true, For: time.Second}, ""},
		{"an agent, whose processes choose their modes", Agent, 0, Profile{Every: time.Minute, For: time.Second}, ""},
		{"a schedule", Run, ModeAlways, Profile{Every: time.Minute, For: time.Second}, "add --mode light"},
		{"slow requests", Run, ModeSampled, Profile{WhenSlow: true, For: time.Second}, "add --mode light"},
		{"no pause", Agent, 0, Profile{Every: time.Second, For: time.Second}, "longer than --profile-for"},
		{"a negative period", Agent, 0, Profile{Every: -time.Second, For: time.Second}, "longer than --profile-for"},
		{"no length", Agent, 0, Profile{}, "from 1ms to 1m0s"},
		{"a long window", Agent, 0, Profile{For: time.Hour}, "from 1ms to 1m0s"},
		{"a negative budget", Env, ModeLight, Profile{Budget: -1}, "must not be negative"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			settings := Defaults(c.user)
			settings.Mode = c.mode
			settings.Profile = c.profile
			if c.want == "" {
				assert.NoError(t, settings.Validate())
				return
			}
			assert.ErrorContains(t, settings.Validate(), c.want)
		})
	}
}

func TestWhatAProgramGets(t *testing.T) {
	settings := Defaults(Env)
	assert.Equal(t, []string{
		"OTELGPU_PYTHON=true",
		"OTELGPU_NVTX=true",
		"OTELGPU_STACKS=",
		"OTELGPU_MODE=always",
		"OTELGPU_SAMPLED_SHARE=0.1",
		"OTELGPU_GRAPH_NODES=",
		"OTELGPU_RING_SIZE=33554432",
		"OTELGPU_KERNEL_COUNTERS=",
		"OTELGPU_PROFILE_BUDGET=33554432",
		"OTELGPU_METRIC_ATTRIBUTES=",
	}, settings.ProgramVariables())
	settings.LogFile = "/var/log/gpu.log"
	assert.Contains(t, settings.ProgramVariables(), "OTELGPU_LOG_FILE=/var/log/gpu.log")

	inherited := []string{"OTELGPU_DETAIL=all", "OTELGPU_COUNTER_DEFS=defs.yaml", "OTELGPU_SPANS_PER_TRACE=9", "A=b"}
	withheld := []string{
		"OTELGPU_OUTPUT=x", "OTELGPU_VIEW=1", "OTELGPU_VIEW_TOKEN=x", "OTELGPU_EXPORTER_OTLP_HEADERS=x",
	}
	assert.Equal(t, inherited, WithoutWithheld(slices.Concat(withheld, inherited)))
}

// TestTheTableHasEveryVariable looks for quoted names of variables in the product's Go, C and Python.
func TestTheTableHasEveryVariable(t *testing.T) {
	known := map[string]bool{}
	for _, setting := range Table() {
		known[setting.Variable()] = true
	}
	quotedName := regexp.MustCompile(`"(OTELGPU_[A-Z_]*[A-Z])"`)
	// These are otelgpu's messages to itself, and the names of the C API's statuses.
	noSetting := regexp.MustCompile(`^OTELGPU_(READER_|HOOKED$|OK$|ERROR_)`)
	isSource := regexp.MustCompile(`\.(go|c|h|py)$`)
	isForTests := regexp.MustCompile(`_test\.go$|/(testutil|testdata|tests)/`)
	visit := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !isSource.MatchString(path) || isForTests.MatchString(filepath.ToSlash(path)) {
			return err
		}
		source, err := os.ReadFile(path)
		for _, match := range quotedName.FindAllStringSubmatch(string(source), -1) {
			name := match[1]
			assert.True(t, known[name] || noSetting.MatchString(name), "%s: %s has no row in table.go", path, name)
		}
		return err
	}
	for folder := range strings.FieldsSeq("cmd inject internal otelgpu python/hook python/otelgpu") {
		require.NoError(t, filepath.WalkDir(filepath.Join("../..", folder), visit))
	}
}
