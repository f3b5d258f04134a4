package remote

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestAJobIsNamedOnlyIfNoOtherStartCanHaveTheName(t *testing.T) {
	jobOf := func(changes Hello) any {
		h := Hello{
			"host":                    "a",
			"pid":                     "7",
			"session":                 "7",
			"LOCAL_RANK":              "0",
			"WORLD_SIZE":              "2",
			"LOCAL_WORLD_SIZE":        "2",
			"MASTER_PORT":             "29500",
			"TORCHELASTIC_ERROR_FILE": "/logs/none_x/attempt_0/0/error.json",
		}
		maps.Copy(h, changes)
		outside := h.resource().values[string(semconv.JobID)]
		h.Renumber(4711)
		assert.Equal(t, outside, h.resource().values[string(semconv.JobID)], "in a container, with %v", changes)
		return outside
	}
	const file = "TORCHELASTIC_ERROR_FILE"
	first := jobOf(nil)
	assert.NotNil(t, first)
	assert.Equal(t, first, jobOf(Hello{"LOCAL_RANK": "1", file: "/logs/none_x/attempt_0/1/error.json"}), "another rank")
	assert.Equal(t, first, jobOf(Hello{"pid": "4711", "vpid": "7"}), "in a container")
	assert.NotEqual(t, first, jobOf(Hello{file: "/logs/none_y/attempt_0/0/error.json"}), "another run")
	assert.NotEqual(t, first, jobOf(Hello{file: "/logs/none_x/attempt_1/0/error.json"}), "a restart")
	assert.Nil(t, jobOf(Hello{file: ""}), "no folder of logs")
	assert.Nil(t, jobOf(Hello{"session": "6"}), "under a script")
	assert.Nil(t, jobOf(Hello{"WORLD_SIZE": "4"}), "on several hosts")
	assert.Equal(t, "mine", jobOf(Hello{"WORLD_SIZE": "4", "OTELGPU_JOB_ID": "mine"}))
	assert.Nil(t, jobOf(Hello{"WORLD_SIZE": "4", "OTELGPU_JOB_ID": "mine", "TORCHELASTIC_MAX_RESTARTS": "3"}))
}

func TestTheNumberOfAStepIsCutFromItsName(t *testing.T) {
	for text, want := range map[string]struct {
		name   string
		number uint64
	}{"step 17": {"step", 17}, "step": {"step", 0}, "step x": {"step x", 0}} {
		name, number := cutStepNumber([]byte(text))
		assert.Equal(t, want.name, string(name))
		assert.Equal(t, want.number, number)
	}
}
