//go:build linux

package agent

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/otelgpu/opentelemetry-gpu/internal/agent/trigger"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/units"
)

const (
	// windowReplyTimeout is how long a process may take to answer a request for a window that nobody waits for.
	// It is short, because the agent's end waits for it.
	windowReplyTimeout = 2 * time.Second

	// maxRefusalCauses bounds the warnings about the windows that one process refuses.
	maxRefusalCauses = 8
)

// A windowOpener asks one process for the profile windows of --profile-every and --profile-when-slow.
type windowOpener struct {
	agent   *Agent
	process *process
	trigger *trigger.Trigger

	asking sync.Mutex      // It is held while a request is on its way, and guards the next field.
	causes map[string]bool // the causes of refusal that have been warned of
}

// newWindowOpener returns nil if no windows are wanted.
func (a *Agent) newWindowOpener(p *process) *windowOpener {
	settings := a.options.Profile
	if settings.Every == 0 && !settings.WhenSlow {
		return nil
	}
	return &windowOpener{
		agent:   a,
		process: p,
		trigger: trigger.New(settings, rand.Float64),
		causes:  map[string]bool{},
	}
}

// openIfDue does not wait for the process's answer, so that the reading of its rings goes on.
func (w *windowOpener) openIfDue() {
	due, slowdown := w.trigger.Due()
	if !due || !w.asking.TryLock() {
		return
	}
	go func() {
		defer w.asking.Unlock()
		w.open(slowdown)
	}()
}

// finish waits for the last request, and allows no further one.
func (w *windowOpener) finish() { w.asking.Lock() }

// open asks for one window. The slowdown is nil for a window of the schedule.
func (w *windowOpener) open(slowdown *trigger.Slowdown) {
	command, err := ProfileFor(w.agent.options.Profile.For)
	if err != nil {
		w.agent.warn(err)
		return
	}
	_, err = w.process.command(command, windowReplyTimeout)
	switch {
	case errors.Is(err, errRefused):
		w.warnOfRefusal(err)
	case err == nil && slowdown != nil:
		w.agent.warn(fmt.Errorf("process %d: the held time of %.100q rose from %s to %s, so a profile window opens",
			w.process.pid, slowdown.Operation,
			units.Duration(float64(slowdown.Usual)), units.Duration(float64(slowdown.Recent))))
	}
}

// warnOfRefusal says each cause once. Causes that differ only in their figures are the same.
func (w *windowOpener) warnOfRefusal(refusal error) {
	words := strings.FieldsFunc(refusal.Error(), unicode.IsDigit)
	cause := strings.Join(words, "")
	if w.causes[cause] || len(w.causes) >= maxRefusalCauses {
		return
	}
	w.causes[cause] = true
	w.agent.warn(fmt.Errorf("process %d: a profile window was %s", w.process.pid, clip.Terminal(refusal.Error())))
}
