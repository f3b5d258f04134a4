package diagnose

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/cost"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// usualSpeed is the share of its highest clock down to which a healthy GPU slows when it is busy. An H200 that
// multiplies matrices at its power limit runs at 0.77.
const usualSpeed = 0.6

// A throttleReason says how one value of gpu.throttle.reason is judged and worded.
type throttleReason struct {
	words   string
	advice  string
	isUsual bool // A healthy GPU has it too, so it counts only below usualSpeed.
}

const (
	coolingAdvice = "Check the GPU's cooling; nvidia-smi -q -d TEMPERATURE or amd-smi metric shows its limits."
	supplyAdvice  = "Check the machine's power supply and cooling, since the board itself is braking the GPU."
	settingAdvice = "Check whether the clocks have been locked; nvidia-smi --reset-gpu-clocks frees them."
)

// throttleReasons lacks "idle", which slows no work.
var throttleReasons = map[string]throttleReason{
	"thermal_software": {words: "Heat", advice: coolingAdvice},
	"thermal_hardware": {words: "Heat", advice: coolingAdvice},
	"power_brake":      {words: "The power brake", advice: supplyAdvice},
	"hardware":         {words: "The hardware's protection", advice: supplyAdvice},
	"clock_setting":    {words: "A setting", advice: settingAdvice, isUsual: true},
	"sync_boost":       {words: "A slower GPU of its boost group", advice: settingAdvice, isUsual: true},
	"power_cap": {
		words:   "The power limit",
		advice:  "Raise the GPU's power limit, if it has been lowered and the machine allows more.",
		isUsual: true,
	},
}

// throttledRule finds that clocks were held down. Its evidence has the time for which the request's work ran at
// a low clock, and a cause for each reason. The time lost assumes that the work's speed follows the clock.
var throttledRule = &rule{
	kind: semconv.FindingThrottled,
	rank: rankFault,
	find: findThrottling,
	message: func(f *Finding) string {
		speed := 1 - float64(f.Lost)/float64(max(f.Evidence.Time, 1))
		return fmt.Sprintf("%s held the GPU's clock at %.0f%% of its highest for %s of work, which cost up to %s.",
			worstThrottleReason(f).words, 100*speed, durationText(f.Evidence.Time), lostText(f))
	},
	advice: func(f *Finding) string { return worstThrottleReason(f).advice },
}

func findThrottling(e *Examiner, s *Stretch, f *Finding) bool {
	// Several reasons may hold at once, and a request waits for its slowest device, so only the worst counts.
	var worst cost.Throttle
	for _, d := range s.Devices {
		for _, t := range e.process.Throttles(d.Device, s.Interval) {
			reason, slowsWork := throttleReasons[t.Reason]
			isFault := slowsWork && (!reason.isUsual || t.Speed < usualSpeed)
			if isFault && shareLost(t) > shareLost(worst) {
				worst = t
			}
		}
	}
	own := float64(s.Account[PartOwn])
	f.Lost = int64(own * shareLost(worst))
	if f.Lost == 0 {
		return false
	}
	f.Evidence.Time = int64(own * worst.Share)
	f.Evidence.AddCause(Cause{Name: worst.Reason, Count: 1, Time: f.Lost})
	return true
}

// shareLost returns the share of some work's time that the highest clock would have saved.
func shareLost(t cost.Throttle) float64 { return t.Share * (1 - t.Speed) }

func worstThrottleReason(f *Finding) throttleReason {
	if len(f.Evidence.Causes) == 0 {
		return throttleReason{words: "Something", advice: coolingAdvice}
	}
	return throttleReasons[f.Evidence.Causes[0].Name]
}
