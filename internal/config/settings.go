package config

import (
	"errors"
	"fmt"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/config/defaults"
)

// Settings holds the values of the settings. The table in table.go says what each field means.
type Settings struct {
	user Users // the command or library whose settings these are

	// What a traced program loads.
	Python           bool
	NVTX             bool
	Stacks           Choice
	Dir              string
	JobID            string
	LogFile          string
	MetricAttributes []string

	// What is captured, and when.
	Mode           Mode
	SampledShare   float64
	Graphs         Graphs
	RingSize       int
	MaxThreads     int
	KernelCounters []string
	Hardware       Hardware
	Profile        Profile

	// Which spans and series are made.
	Bridge bridge.Config

	// Where the results go.
	Output      string
	Record      string
	RecordLimit int64
	Report      bool
	Perfetto    string
	Pprof       string
	Now         bool
	View        View

	// How processes reach the agent.
	Socket string
	Group  string
	Shell  bool
	Save   bool
}

// Hardware says what is read from whole devices.
type Hardware struct {
	DeviceMetrics bool
	Counters      []string      // the names and presets to sample
	Interval      time.Duration // between samples of the counters; zero for the vendor's default
}

// View holds the settings of the viewer.
type View struct {
	On        bool
	Address   string
	Token     string
	TraceLink string
	Interval  time.Duration
	Memory    int64
	Messages  int
}

// Defaults returns the default settings of one command or library. The fields of settings that it does not
// take are zero.
func Defaults(user Users) Settings {
	settings := Settings{user: user}
	for _, setting := range settings.Taken() {
		text := setting.DefaultFor(user)
		if text == "" {
			continue
		}
		if err := setting.Set(text); err != nil {
			panic(fmt.Sprintf("config: the default of %s is wrong: %v", setting.Name, err))
		}
	}
	return settings
}

// Taken returns the rows that the user of s takes. Their values are the fields of s.
func (s *Settings) Taken() []Setting {
	var taken []Setting
	for _, setting := range s.table() {
		if setting.Users&s.user != 0 {
			taken = append(taken, setting)
		}
	}
	return taken
}

// Table returns all the rows, for their descriptions. Their values are zero.
func Table() []Setting {
	return new(Settings).table()
}

// Validate fills in the defaults that depend on another setting, and reports the first setting that is out of
// range. What depends on the GPU's vendor is checked where the GPU is opened.
func (s *Settings) Validate() error {
	for _, setting := range s.Taken() {
		if setting.check == nil {
			continue
		}
		if err := setting.check(); err != nil {
			return err
		}
	}
	return s.Bridge.Validate()
}

const (
	// maxMetricAttributes is the most names that can label a metric.
	maxMetricAttributes = 16
	// maxPinnedThreads stays clear of the 10,000 threads at which Go ends a program.
	maxPinnedThreads = 8192
)

func (s *Settings) checkMetricAttributes() error {
	if count := len(s.MetricAttributes); count > maxMetricAttributes {
		return fmt.Errorf("--metric-attributes has %d names, and takes at most %d", count, maxMetricAttributes)
	}
	return nil
}

func (s *Settings) checkMode() error {
	if int(s.Mode) >= len(modeNames) {
		return fmt.Errorf("%w %d", errUnknownMode, s.Mode)
	}
	return nil
}

func (s *Settings) checkSampledShare() error {
	if s.SampledShare > 0 && s.SampledShare <= 1 {
		return nil
	}
	return fmt.Errorf("the sampled share is %v: it must be above 0 and at most 1", s.SampledShare)
}

func (s *Settings) checkMaxThreads() error {
	if s.MaxThreads < 0 || s.MaxThreads > maxPinnedThreads {
		return fmt.Errorf("the thread limit is %d: it must be from 0 to %d", s.MaxThreads, maxPinnedThreads)
	}
	return nil
}

func (s *Settings) checkRecordLimit() error {
	if s.RecordLimit <= 0 {
		return fmt.Errorf("the recording's limit is %d bytes: it must be positive", s.RecordLimit)
	}
	return nil
}

func (s *Settings) checkPprof() error {
	if s.Pprof == "-" || s.Pprof == "--" {
		return errors.New("--pprof needs a file's name")
	}
	return nil
}

// limitSpanRate applies the default limit on spans a second, unless there is a limit or every record is kept.
func (s *Settings) limitSpanRate() error {
	if s.Bridge.SpansPerSecond == 0 && s.Bridge.Detail != bridge.DetailAll {
		s.Bridge.SpansPerSecond = defaults.SpansPerSecond
	}
	return nil
}
