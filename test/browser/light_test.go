//go:build browser

package browser

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/viewer"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const lightStart = int64(1_800_000_000 * time.Second)

func afterStart(milliseconds int64) int64 { return lightStart + milliseconds*int64(time.Millisecond) }

func levelBatch(level activity.Level, milliseconds int64) *activity.Batch {
	at := afterStart(milliseconds)
	return &activity.Batch{Time: at, Levels: []activity.LevelChange{{Time: at, Level: level}}}
}

// lightRecording has a request in light mode, and then one inside a profile window.
func lightRecording(t *testing.T) string {
	return record(t, func(write func(*activity.Batch)) {
		write(levelBatch(activity.LevelLight, 0))
		write(&activity.Batch{
			Time:      afterStart(40),
			Scopes:    []activity.Scope{{ID: 1, Operation: "predict", Thread: 5, Start: afterStart(1)}},
			ScopeEnds: []activity.ScopeEnd{{ID: 1, Time: afterStart(35)}},
			Runs: []activity.Run{{
				Scope:    1,
				Thread:   5,
				Stream:   7,
				Launched: afterStart(2),
				Start:    afterStart(4),
				End:      afterStart(34),
				Tallies: []activity.Tally{
					{Kind: activity.Kernel, Name: "gemm", Count: 40},
					{Kind: activity.Kernel, Name: markup, Count: 2},
				},
			}},
		})
		write(levelBatch(activity.LevelFull, 50))
		write(&activity.Batch{
			Time:      afterStart(80),
			Scopes:    []activity.Scope{{ID: 2, Operation: "predict", Thread: 5, Start: afterStart(55)}},
			ScopeEnds: []activity.ScopeEnd{{ID: 2, Time: afterStart(80)}},
			Launches:  []activity.Launch{{Correlation: 1, Scope: 2, Thread: 5, Time: afterStart(56)}},
			Records: []activity.Record{{
				Kind:        activity.Kernel,
				Name:        "relu",
				Stream:      7,
				Correlation: 1,
				Start:       afterStart(58),
				End:         afterStart(75),
			}},
		})
		write(levelBatch(activity.LevelLight, 90))
	})
}

func TestRunsAreShownAsHeldTime(t *testing.T) {
	address, _ := serve(t, lightRecording(t))
	p := open(t, address)
	p.sees("#holding", "1 activity and 1 run")
	p.sees("#requests .chip", "held")
	p.sees("#kernels", "relu")
	assert.NotContains(t, p.text("#kernels"), "gemm")
	p.gone("#profile")

	p.hover(p.at("stream 7, held", afterStart(20)))
	p.sees("#tooltip", "30 ms · held time")
	p.hover(p.at("stream 7, held", afterStart(70)))
	p.sees("#tooltip", "A profile window was open")
	assert.NotEqual(t, p.pixel(p.at("stream 7, held", afterStart(43))), p.pixel(p.at("stream 7, held", afterStart(73))))

	p.keys("/gemm" + kb.Enter)
	p.sees("#chosen", "held by 42 launches")
	p.sees("#launches", "40 × gemm")
	assert.Equal(t, "30 ms by 42 launches", p.fact("#request", "GPU held"))
	assert.NotContains(t, p.text("#details"), "busy")
	p.hasNoMarkup()
}

func TestABypassIsNotShownAsIdleness(t *testing.T) {
	address, _ := serve(t, record(t, func(write func(*activity.Batch)) {
		write(&activity.Batch{
			Time:          afterStart(0),
			Interruptions: []activity.Count{{Reason: semconv.ReasonBypassed, N: 1}},
		})
	}))
	p := open(t, address)
	p.sees("#empty", "Light mode was bypassed")
	p.sees("#banner", "its GPU work is missing")
}

func TestTheProfileButton(t *testing.T) {
	replies := make(chan error)
	process, address := serveBridge(t, viewer.Config{Profile: func(context.Context) error { return <-replies }})
	process.Process(&activity.Batch{Time: afterStart(0)})
	p := open(t, address)
	p.sees("#empty", "Waiting for GPU work")
	p.gone("#profile")

	process.Process(levelBatch(activity.LevelLight, 1))
	p.sees("#profile:enabled", "Profile")
	p.click("#profile")
	replies <- nil
	process.Process(levelBatch(activity.LevelFull, 2))
	p.sees("#profile:disabled", "Profiling…")
	p.gone("#toast")

	process.Process(levelBatch(activity.LevelLight, 3))
	p.sees("#profile:enabled", "Profile")
	p.click("#profile")
	replies <- errors.New("process 11: refused: " + markup)
	p.sees("#toast", "process 11: refused: "+markup)
	p.hasNoMarkup()

	process.Close()
	p.gone("#profile")
}
