// Package doctor finds out what works on this machine, and what would help.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/cuda"
	"github.com/otelgpu/opentelemetry-gpu/internal/exporters"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
)

// A Finding is the outcome of one check.
type Finding struct {
	Subject string
	OK      bool
	Text    string
	Remedy  string
}

func finding(subject, text string, err error, remedy string) Finding {
	if unsupported, ok := errors.AsType[*activity.UnsupportedError](err); ok {
		return Finding{Subject: subject, Text: unsupported.Cause, Remedy: cmp.Or(unsupported.Remedy, remedy)}
	} else if err != nil {
		return Finding{Subject: subject, Text: err.Error(), Remedy: remedy}
	}
	return Finding{Subject: subject, OK: true, Text: text}
}

// Capture checks the driver and CUPTI, then traces a kernel on each GPU. It
// starts CUDA in this process.
func Capture() []Finding {
	version, driverErr := cuda.Version()
	found := []Finding{finding("driver", "serves CUDA up to "+version, driverErr, "reinstall the NVIDIA driver")}
	if driverErr != nil {
		return found
	}
	library, err := cupti.Open()
	if err != nil {
		return append(found, finding("CUPTI", "", err, ""))
	}
	found = append(found, finding("CUPTI", fmt.Sprintf("%v at %s", library.Version(), library.Path()), nil, ""))
	source, err := cupti.NewSource(cupti.SourceOptions{})
	if err != nil {
		return append(found, finding("capture", "", err, "stop any other profiler that wraps this process"))
	}
	defer source.Close()
	count, err := cuda.Init()
	if err != nil {
		return append(found, finding("GPU", "", err, "check nvidia-smi and CUDA_VISIBLE_DEVICES"))
	}
	for device := range cuda.Device(count) {
		text, err := selfTest(source, device)
		found = append(found, finding(fmt.Sprint("GPU ", device), text, err,
			"use a CUPTI that is as new as the GPU, with OTELGPU_CUPTI_PATH, and stop other profilers"))
	}
	return found
}

// Export checks that something listens where each signal is sent.
func Export(ctx context.Context) (found []Finding) {
	for _, signal := range []exporters.Signal{exporters.Traces, exporters.Metrics} {
		target, err := signal.Target()
		text := "the export is off"
		if err == nil && !target.Off {
			text = target.String() + " accepts connections"
			if err = connect(ctx, target); err != nil {
				err = fmt.Errorf("%v: %w", target, err)
			}
		}
		found = append(found, finding(strings.ToLower(string(signal)), text, err,
			"start a collector or Jaeger, or set OTEL_EXPORTER_OTLP_ENDPOINT"))
	}
	return found
}

func connect(ctx context.Context, target exporters.Target) error {
	u := target.URL
	network, address := "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme))
	if u.Scheme == "unix" {
		network, address = "unix", u.Path
	}
	connection, err := (&net.Dialer{Timeout: 2 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	return connection.Close()
}
