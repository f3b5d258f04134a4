// Package standalone serves the viewer on a port of its own, for the commands. [Listen] starts it, and [ShowFiles]
// is the work of `otelgpu view`. A Go service mounts the viewer in its own server instead, with package view.
package standalone

import (
	"fmt"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/timeline"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/terminal"
	"github.com/otelgpu/opentelemetry-gpu/internal/config"
	"github.com/otelgpu/opentelemetry-gpu/internal/viewer"
	"github.com/otelgpu/opentelemetry-gpu/internal/viewer/viewsetup"
)

// A Page is a viewer that is listening.
type Page struct {
	// Window holds what the page shows.
	Window *timeline.Window

	viewer *viewer.Viewer
	url    string
}

// Listen starts a viewer at the address of the settings. live is false for files, and the caller then
// tells the window when it has read them.
func Listen(settings config.View, live bool, viewerConfig viewer.Config) (*Page, error) {
	window, server, err := viewsetup.Open(settings, live, viewerConfig)
	if err != nil {
		return nil, err
	}
	window.SetReading(!live)
	url, err := server.Listen(settings.Address)
	if err != nil {
		return nil, fmt.Errorf("%w (see --view-address and --view-token)", err)
	}
	return &Page{Window: window, viewer: server, url: url}, nil
}

// Announce tells the user the page's address. It leaves the token out if standard error may be a log.
func (p *Page) Announce(streams terminal.Streams) {
	url := p.url
	bare, _, hasToken := strings.Cut(url, "?")
	if hasToken && !viewsetup.IsTerminal(streams.Err) {
		url = bare + "?token=TOKEN"
	}
	streams.Tellf("the viewer is at %s", url)
}

// Close ends the viewer and its connections.
func (p *Page) Close() error {
	return p.viewer.Close()
}
