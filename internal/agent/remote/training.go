package remote

import (
	"bytes"
	"strconv"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// cutStepNumber splits the text with which a step's scope begins, such as "step 17". The number is zero if
// there is none.
func cutStepNumber(text []byte) (name []byte, number uint64) {
	name, digits, _ := bytes.Cut(text, []byte(" "))
	number, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil {
		return text, 0
	}
	return name, number
}

// addTrainingStep decodes the body of an eventStep.
func addTrainingStep(b *activity.Batch, scope uint64, body []byte) {
	if len(body) < stepSize {
		return
	}
	flags := order.Uint64(body[stepFlags:])
	step := activity.TrainingStep{
		Scope:    scope,
		Number:   order.Uint64(body[stepNumber:]),
		Duration: int64(order.Uint64(body[stepDuration:])),
		Skipped:  flags&flagSkipped != 0,
		Mistaken: flags&flagMistaken != 0,
	}
	for part := range step.Parts {
		step.Parts[part] = int64(order.Uint64(body[stepParts+part*stepPartSize:]))
	}
	b.TrainingSteps = append(b.TrainingSteps, step)
}
