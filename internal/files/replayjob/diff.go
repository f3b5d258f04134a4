package replayjob

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/diff"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/terminal"
	"github.com/otelgpu/opentelemetry-gpu/internal/config"
	"github.com/otelgpu/opentelemetry-gpu/internal/export"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/replay"
)

// ErrTooSlow is the error of a [Diff] that has found an operation to be slower than its limit allows.
var ErrTooSlow = errors.New("slower than --fail-above allows")

// Diff is the work of `otelgpu diff`: two replays at once that export nothing, and their comparison.
type Diff struct {
	// Before and After each name a file, a folder or standard input.
	Before, After string

	// FailAbove is the share by which an operation may get slower. It is infinite for no limit.
	FailAbove float64

	JSON     bool
	Terminal terminal.Streams
}

// Run prints the comparison. A damaged input gives none, since half a run could pass for a change.
func (j Diff) Run(ctx context.Context) error {
	if j.Before == replay.Stdin && j.After == replay.Stdin {
		return errors.New("only one of the inputs can be standard input")
	}
	before, after, err := j.readBoth(ctx)
	if err != nil {
		return err
	}
	comparison, err := diff.Compare(before, after, j.FailAbove)
	if err != nil {
		return err
	}
	write := comparison.Print
	if j.JSON {
		write = comparison.WriteJSON
	}
	if err := write(j.Terminal.Out); err != nil {
		return err
	}
	for _, o := range comparison.Operations {
		if o.TooSlow {
			return fmt.Errorf("%s takes %.1f%% longer, which is %w", clip.Terminal(o.Name), 100*o.Share, ErrTooSlow)
		}
	}
	return nil
}

// readBoth reads the inputs at the same time. The first that fails stops the other.
func (j Diff) readBoth(ctx context.Context) (before, after *diff.Run, err error) {
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var terminalLock sync.Mutex
	tell := func(text string) {
		terminalLock.Lock()
		defer terminalLock.Unlock()
		j.Terminal.Tell(text)
	}
	var readers sync.WaitGroup
	start := func(path string) *diff.Run {
		run := diff.NewRun()
		readers.Go(func() {
			if err := j.read(reading, path, run, tell); err != nil {
				stop(err)
			}
		})
		return run
	}
	before = start(j.Before)
	after = start(j.After)
	readers.Wait()
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	return before, after, context.Cause(reading)
}

func (j Diff) read(ctx context.Context, path string, run *diff.Run, tell func(string)) error {
	options := replay.Options{
		Bridge:    config.Defaults(config.Replay).Bridge,
		To:        export.Discard{},
		Observers: []func() bridge.Observer{run.Observer, run.RankObserver},
		Warn:      func(err error) { tell("warning: " + err.Error()) },
		Progress:  tell,
	}
	input, err := replay.Open(ctx, []string{path}, j.Terminal.In, options)
	if err != nil {
		return err
	}
	defer input.Close()
	_, _, err = replayInput(ctx, input, options)
	if err == nil && run.IsEmpty() {
		return fmt.Errorf("%s has no timed GPU work to compare", path)
	}
	return err
}
