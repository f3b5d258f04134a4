package kineto

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFramesFileTellsNothingOfTheMachine(t *testing.T) {
	for file, want := range map[string]string{
		"<eval_with_key>.0 from /home/u/a.py:9 in forward": "<eval_with_key>.0",
		`C:\Users\u\a.py`:   "a.py",
		"/home/u/a.py":      "a.py",
		"../../home/u/a.py": "a.py",
		"models/a.py":       "models/a.py",
	} {
		assert.Equal(t, want, parseFunction(file+"(5): forward").Frame.File)
	}
}
