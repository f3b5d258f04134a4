// Package watch lets package view into a session, which must not link the viewer
// and exports nothing for it.
package watch

import "github.com/otelgpu/opentelemetry-gpu/bridge"

// A Watcher sees all of a session's work.
type Watcher interface {
	// Feed wraps the sink of the session's bridge, and that of its node.
	Feed(next bridge.Sink) bridge.Sink

	// Started hands over the switch that keeps capture off, or lets the mode decide again.
	Started(setCapture func(on bool) error)
}

// Option returns the otelgpu.Option for a watcher. Package otelgpu sets it.
var Option func(Watcher) any
