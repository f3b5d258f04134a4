package tracefile

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheProgramsNameIsTakenFromACommand(t *testing.T) {
	for command, want := range map[string]any{
		"python3":                       "python3",
		"/usr/bin/python a/train.py -k": "python",
		`C:\bin\app.exe`:                "app.exe",
		"/home/first last/app":          nil,
		"":                              nil,
	} {
		var name any
		for _, a := range ProgramAttributes(command) {
			if a.Key == "process.executable.name" {
				name = a.Value
			}
		}
		assert.Equal(t, want, name, command)
	}
}
