// Package replay sends recordings through the bridge, as fast as it can.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/attrs"
	"github.com/otelgpu/opentelemetry-gpu/internal/direct"
	"github.com/otelgpu/opentelemetry-gpu/internal/recording"
	"github.com/otelgpu/opentelemetry-gpu/internal/report"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// Options sets up a replay.
type Options struct {
	Bridge bridge.Config
	Shift  Shift
	To     direct.Destination
	Report *report.Report // may be nil
	Warn   func(error)
}

// File replays one recording and returns the number of spans. One that is cut
// off or damaged gives what it holds: the first with a warning, the second with
// an error. A failed export ends the replay, unless there is a report to finish.
func File(ctx context.Context, path string, options Options) (spans int, err error) {
	reader, err := recording.Open(path)
	if err != nil {
		return 0, err
	}
	defer reader.Close()

	var batch activity.Batch
	readErr := reader.Read(&batch)
	sink := direct.NewSink(ctx, options.To, newResource(batch.Resource))
	var into bridge.Sink = sink
	if options.Report != nil {
		into, options.Bridge.Tap = options.Report.Watch(sink), options.Report.Add
	}
	b, err := bridge.New(into, options.Bridge)
	if err != nil {
		return 0, err
	}
	hosts, records := newStandIns(sink.StandIn), 0
	options.Shift.start(&batch)
	for ; readErr == nil && ctx.Err() == nil && (sink.Err() == nil || options.Report != nil); readErr = reader.Read(&batch) {
		options.Shift.apply(&batch)
		hosts.add(&batch)
		b.Process(&batch)
		records += len(batch.Records)
		batch.Reset()
	}
	b.Close()
	hosts.close()
	if spans, err = sink.Close(); err != nil || ctx.Err() != nil {
		return spans, cmp.Or(ctx.Err(), err)
	}
	if errors.Is(readErr, recording.ErrCutOff) {
		options.Warn(fmt.Errorf("%s: %w; the %d records before that were replayed", path, readErr, records))
	} else if !errors.Is(readErr, io.EOF) {
		return spans, fmt.Errorf("%s: %w; the %d records before that were replayed", path, readErr, records)
	} else if records == 0 {
		options.Warn(fmt.Errorf("%s holds no GPU work", path))
	}
	return spans, nil
}

// newResource layers the OTEL_* variables over what was recorded.
func newResource(recorded []activity.Attribute) *resource.Resource {
	list := append([]attribute.KeyValue{attribute.String("service.name", "unknown_service")}, attrs.ToOTel(recorded)...)
	list = append(list, resource.Environment().Attributes()...)
	return resource.NewSchemaless(append(list, semconv.Replayed.Bool(true))...)
}
