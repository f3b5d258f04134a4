package lightcheck

import (
	"errors"
	"fmt"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/units"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/check"
)

const (
	lightSubject = "light"
	lightRemedy  = "follow any message in parentheses, or use another mode; light mode needs the driver to be found " +
		"by LD_LIBRARY_PATH or ldconfig"

	windowSubject = "profile"
	windowRemedy  = "use a driver for CUDA 12.5 or later and, with OTELGPU_CUPTI_PATH, CUPTI 12.8 or later, " +
		"and stop other profilers; light mode itself needs no CUPTI"
)

// A trial is what is known of one run of the workload.
type trial struct {
	outcome  outcome
	messages string // what the run and the injected library wrote to standard error
	runs     []activity.Run
	records  []activity.Record
}

// judge returns the results of light mode and, if that works, of the profile window.
func (t trial) judge() (light, window []check.Result) {
	text, err := t.judgeLight()
	light = []check.Result{check.Of(lightSubject, text, t.explain(err), lightRemedy)}
	if err != nil {
		return light, nil
	}
	text, err = t.judgeWindow()
	return light, []check.Result{check.Of(windowSubject, text, t.explain(err), windowRemedy)}
}

// judgeLight wants the first kernel to have been timed.
func (t trial) judgeLight() (string, error) {
	if t.outcome.Failure != "" {
		return "", fmt.Errorf("no kernel ran in light mode: %s", t.outcome.Failure)
	}
	if len(t.runs) == 0 {
		return "", errors.New("a kernel ran, and light mode did not see it")
	}
	first := t.runs[0]
	if first.Untimed || first.End <= first.Start {
		return "", errors.New("light mode saw a kernel, and could not time it")
	}
	held := units.Duration(float64(first.End - first.Start))
	return fmt.Sprintf("a %v kernel held GPU 0 for %s", kernelLength, held), nil
}

// judgeWindow wants the window's kernel to have been traced, and each kernel to have been reported once.
func (t trial) judgeWindow() (string, error) {
	if t.outcome.WindowFailure != "" {
		return "", withOwnRemedy(t.outcome.WindowFailure)
	}
	if len(t.records) == 0 {
		return "", errors.New("a kernel ran in a profile window, and CUPTI did not report it")
	}
	kernel := t.records[0]
	if kernel.End <= kernel.Start {
		return "", errors.New("CUPTI reported a kernel without its times")
	}
	reported := int64(len(t.records))
	for _, run := range t.runs {
		reported += run.Launches()
	}
	if reported != t.outcome.Kernels {
		return "", fmt.Errorf("%d kernels ran around a profile window, and %d were reported",
			t.outcome.Kernels, reported)
	}
	traced := units.Duration(float64(kernel.End - kernel.Start))
	return fmt.Sprintf("a window opened, traced a %v kernel as %s, and closed", kernelLength, traced), nil
}

// withOwnRemedy returns the error for a window's failure. The injected library puts a refusal's remedy after a
// semicolon, and that remedy is more exact than the general one.
func withOwnRemedy(failure string) error {
	cause, remedy, hasRemedy := strings.Cut(failure, "; ")
	if !hasRemedy {
		return errors.New(failure)
	}
	return &activity.UnsupportedError{Feature: "a profile window", Cause: cause, Remedy: remedy}
}

// explain adds the run's messages to an error, since they have the cause. It returns nil for nil.
func (t trial) explain(err error) error {
	if err == nil || t.messages == "" {
		return err
	}
	return fmt.Errorf("%w (%s)", err, strings.ReplaceAll(t.messages, "\n", "; "))
}
