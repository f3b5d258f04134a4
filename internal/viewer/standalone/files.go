package standalone

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/replayjob"
	"github.com/otelgpu/opentelemetry-gpu/internal/viewer"
)

// ShowFiles runs a replay, and serves its timeline until ctx ends. It listens first, so that a busy port is known
// before a long read. What was read before an error is still shown.
func ShowFiles(ctx context.Context, job replayjob.Job) error {
	page, err := Listen(job.Settings.View, false, viewer.Config{Title: titleOf(job.Paths), Warn: job.Terminal.Warn})
	if err != nil {
		return err
	}
	// The page shows the warnings too, since the terminal may be out of sight.
	warn := func(warning error) {
		job.Terminal.Warn(warning)
		page.Window.Warn(warning)
	}
	job.Warn = warn
	job.Observers = append(job.Observers, page.Window.NewObserver)
	err = job.Run(ctx)
	page.Window.SetReading(false)
	status := page.Window.Status()
	if err != nil {
		if ctx.Err() != nil || status.Activities == 0 {
			return errors.Join(err, page.Close())
		}
		warn(err)
	}
	if status.Evicted > 0 {
		warn(fmt.Errorf("the input is larger than the viewer's memory of %d bytes, "+
			"so it shows only the last %d of %d activities; "+
			"raise --view-memory, or use `otelgpu replay --perfetto`, which has no limit",
			status.Limit, status.Activities, status.Activities+status.Evicted))
	}
	page.Announce(job.Terminal)
	job.Terminal.Tell("Ctrl-C ends it")
	<-ctx.Done()
	return errors.Join(err, page.Close())
}

func titleOf(paths []string) string {
	title := filepath.Base(paths[0])
	if len(paths) > 1 {
		title += fmt.Sprintf(" and %d more", len(paths)-1)
	}
	return title
}
