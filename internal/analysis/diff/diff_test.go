package diff

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/kernelname"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	microsecond = 1000
	millisecond = 1000 * microsecond
)

type launch struct {
	kernel string
	layer  int
	part   string // empty without stacks
	time   int64
}

// A turn is one request of a made-up program.
type turn struct {
	name     string
	launches []launch
	launchIn int64 // the time for which the GPU waits for each launch
	loading  int64
}

// network returns a request through eight layers, which takes the GPU 4 ms.
func network() turn {
	made := turn{name: "infer"}
	for layer := range 8 {
		made.launches = append(made.launches,
			launch{"fused_norm", layer, "norm", 20 * microsecond},
			launch{"gemm", layer, "up", 220 * microsecond},
			launch{"gemm", layer, "down", 220 * microsecond},
			launch{"add", layer, "down", 40 * microsecond},
		)
	}
	return made
}

// changed returns the network with each launch replaced by what a function makes of it.
func changed(replace func(launch) []launch) turn {
	made := turn{name: "infer"}
	for _, l := range network().launches {
		made.launches = append(made.launches, replace(l)...)
	}
	return made
}

// record feeds a run with the requests of one process.
func record(count int, turnAt func(int) turn) *Run {
	run := NewRun()
	o := run.Observer().(*Observer)
	now := int64(1)
	for i := range count {
		made := turnAt(i)
		d := &bridge.Diagnosis{Request: uint64(i + 1), Name: made.name, First: true, Last: true}
		d.Level = activity.LevelFull
		for _, l := range made.launches {
			r := &bridge.Record{Request: d.Request, Names: &kernelname.Name{Short: l.kernel, Full: l.kernel}}
			r.End = l.time
			if l.part != "" {
				exact := fmt.Sprintf("layers.%d.%s", l.layer, l.part)
				r.Stack = &bridge.Stack{Layer: "layers.*." + l.part, ExactLayer: exact}
			}
			o.Record(r)
			d.Launches++
			d.Account[bridge.PartOwn] += l.time
			d.Account[bridge.PartLaunching] += made.launchIn
		}
		d.Account[bridge.PartData] = made.loading
		d.Findings = []bridge.Finding{
			{Kind: semconv.FindingGPUBound, Lost: d.Account[bridge.PartOwn]},
			{Kind: semconv.FindingLaunchBound, Lost: d.Account[bridge.PartLaunching]},
			{Kind: semconv.FindingHostBound, Lost: made.loading},
		}
		d.Start = now
		now += d.Account.Total()
		d.End = now
		o.Diagnosed(d)
	}
	o.Closed()
	return run
}

func repeat(count int, made turn) *Run { return record(count, func(int) turn { return made }) }

func compare(t *testing.T, before, after *Run) *Comparison {
	t.Helper()
	c, err := Compare(before, after, 0.05)
	require.NoError(t, err)
	return c
}

func TestTheFirstRowIsTheMostSpecificCause(t *testing.T) {
	slower := func(applies func(launch) bool) turn {
		return changed(func(l launch) []launch {
			if applies(l) {
				l.time *= 3
			}
			return []launch{l}
		})
	}
	slowLoader := network()
	slowLoader.loading = 2 * millisecond
	for want, after := range map[string]turn{
		"layer layers.5.up":  slower(func(l launch) bool { return l.layer == 5 && l.part == "up" }),
		"layer layers.*.up":  slower(func(l launch) bool { return l.part == "up" }),
		"kernel gemm":        slower(func(l launch) bool { return l.kernel == "gemm" }),
		"finding host_bound": slowLoader,
	} {
		c := compare(t, repeat(30, network()), repeat(200, after))
		require.Len(t, c.Changes, 1, want)
		assert.Equal(t, want, c.Changes[0].Kind+" "+c.Changes[0].Name)
		o := c.Operations[0]
		assert.Equal(t, o.After.Wall-o.Before.Wall, c.Changes[0].Change, want)
		assert.True(t, o.TooSlow, want)
	}
}

func TestALostFusedKernelComesBeforeTheLaunchingThatItCauses(t *testing.T) {
	for _, hasStacks := range []bool{true, false} {
		version := func(isFused bool) *Run {
			made := changed(func(l launch) []launch {
				if !hasStacks {
					l.part = ""
				}
				if isFused || l.kernel != "fused_norm" {
					return []launch{l}
				}
				return []launch{
					{"mean", l.layer, l.part, l.time},
					{"add", l.layer, l.part, l.time},
					{"mul", l.layer, l.part, l.time},
				}
			})
			made.launchIn = 300 * microsecond
			return repeat(20, made)
		}
		c := compare(t, version(true), version(false))
		require.Len(t, c.Changes, 1)
		assert.Equal(t, "fused_norm", c.Changes[0].Name)
		assert.InDelta(t, 16*(20+300)*microsecond, c.Changes[0].Change, 2)
		assert.Equal(t, []Kernel{{"fused_norm", "infer", 8, 160 * microsecond}}, c.Went.Kernels)
		assert.Len(t, c.Came.Kernels, 2)
	}
}

func TestLengthMixAndWarmUpAreNoChange(t *testing.T) {
	short := turn{name: "embed", launches: network().launches[:4]}
	mix := func(every int, warmUp int64) func(int) turn {
		return func(i int) turn {
			made := network()
			if i == 0 {
				made.loading = warmUp
				made.launches = append(made.launches, launch{kernel: "autotune", time: millisecond})
			} else if i%every == 0 {
				return short
			}
			return made
		}
	}
	c := compare(t, record(7, mix(2, 900*millisecond)), record(500, mix(9, 80*millisecond)))
	assert.Empty(t, c.Changes)
	assert.Empty(t, c.Went.Kernels)
	require.Len(t, c.Operations, 2)
	for _, o := range c.Operations {
		assert.Zero(t, o.Share, o.Name)
	}
}

// hostBound returns a run whose host has a speed of its own, and a slow spell in up to 40% of its requests.
func hostBound(random *rand.Rand, launches int, loading int64, speeds float64) *Run {
	speed := 1 + speeds*random.Float64()
	spellStart := random.IntN(60)
	spellEnd := spellStart + random.IntN(24)
	return record(60, func(i int) turn {
		time := speed * (1 + 0.01*random.NormFloat64()) * 100 * microsecond
		if i >= spellStart && i < spellEnd {
			time *= 1.2
		}
		small := slices.Repeat([]launch{{kernel: "small", time: microsecond}}, launches)
		return turn{name: "decode", launches: small, launchIn: int64(time), loading: loading}
	})
}

func TestTheHostsNoiseRaisesNoAlarmAndATenthDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var caught int
	for range 100 {
		unchanged := compare(t, hostBound(random, 10, 0, 0.44), hostBound(random, 10, 0, 0.44))
		assert.False(t, unchanged.Operations[0].TooSlow)

		before := hostBound(random, 10, 0, 0.04)
		for _, after := range []*Run{hostBound(random, 11, 0, 0.04), hostBound(random, 10, 105*microsecond, 0.04)} {
			if compare(t, before, after).Operations[0].TooSlow {
				caught++
			}
		}
	}
	assert.GreaterOrEqual(t, caught, 190)
}

func TestACostThatEverySecondRequestPaysIsAChange(t *testing.T) {
	c := compare(t, repeat(16, network()), record(16, func(i int) turn {
		made := network()
		made.loading = int64(i%2) * 8 * millisecond
		return made
	}))
	assert.InDelta(t, 1, c.Operations[0].Share, 0.01)
	assert.True(t, c.Operations[0].TooSlow)
}

func TestAFaultThatBeginsAfterSomeHealthyRequestsIsNoNoise(t *testing.T) {
	c := compare(t, repeat(60, network()), record(60, func(i int) turn {
		made := network()
		if i >= 20 {
			made.loading = 4 * millisecond
		}
		return made
	}))
	assert.Less(t, c.Operations[0].Noise, 0.5)
	assert.Equal(t, semconv.FindingHostBound, c.Changes[0].Finding)
}

func TestRunsWithoutSharedRequestsAreScaledByTheirKernels(t *testing.T) {
	whole := func(name string, turns int, made turn) *Run {
		all := turn{name: name, launches: []launch{{kernel: "memcpy HtoD", time: 50 * millisecond}}}
		for range turns {
			all.launches = append(all.launches, made.launches...)
		}
		return repeat(1, all)
	}
	c := compare(t, whole("", 10, network()), whole("main", 35, network()))
	assert.Empty(t, c.Changes)
	assert.Equal(t, Rest, c.Operations[0].Name)

	other := changed(func(l launch) []launch { return []launch{{kernel: "other_" + l.kernel, time: l.time}} })
	_, err := Compare(whole("a", 10, network()), whole("b", 10, other), 0)
	assert.ErrorIs(t, err, ErrNothingInCommon)
}

func TestEndlessNamesTakeBoundedMemoryAndKeepTheTotal(t *testing.T) {
	run := record(1000, func(i int) turn {
		made := turn{name: fmt.Sprint("operation ", i%400)}
		for k := range 80 {
			made.launches = append(made.launches, launch{kernel: fmt.Sprint(i, "_", k), time: 1})
		}
		return made
	})
	assert.LessOrEqual(t, len(run.items), maxItems+3)
	assert.LessOrEqual(t, len(run.operations), maxOperations+1)
	assert.Zero(t, run.openRows)
	assert.Zero(t, run.openItems)
	var time float64
	for _, sides := range sidesOf(run) {
		for _, row := range sides[0].work {
			time += row.total().time
		}
	}
	assert.EqualValues(t, 80_000, time)
}

func TestAProgramsNamesCannotMoveTheCursor(t *testing.T) {
	version := func(kernel string) *Run {
		only := launch{kernel, 1, "\x1bpart", int64(len(kernel)) * millisecond}
		return repeat(4, turn{name: "a\x1b[2J", launches: []launch{only}})
	}
	var text strings.Builder
	require.NoError(t, compare(t, version("\x1bk"), version("\x1bkernel")).Print(&text))
	assert.Contains(t, text.String(), "KERNELS THAT WENT")
	assert.NotContains(t, text.String(), "\x1b")
}
