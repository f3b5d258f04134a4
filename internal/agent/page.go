//go:build linux

package agent

import (
	"errors"
	"fmt"
	"strings"
)

const (
	maxLine = 1024 // bytes, as in the library

	noHandler = "refused: no handler"
	tooOld    = "refused: this process's otelgpu library does not know that command"
)

var errNoProcess = errors.New("no process is connected; a process connects when it starts CUDA or HIP")

// SetCapture is `otelgpu control on` or `off`.
func (a *Agent) SetCapture(on bool) error {
	command := "off"
	if on {
		command = "on"
	}
	answers := a.ask(0, command)
	if len(answers) == 0 {
		return errNoProcess
	}
	return refusals(answers)
}

// Console gives a line to each process that has a handler, without waiting for
// that, and says which took it.
func (a *Agent) Console(line string) (string, error) {
	if len(line) > maxLine || strings.ContainsRune(line, 0) {
		return "", fmt.Errorf("a line has at most %d bytes, and no NUL", maxLine)
	}
	answers := a.ask(0, "console "+line)
	if len(answers) == 0 {
		return "", errNoProcess
	}
	var takers []string
	var refused []Answer
	for _, answer := range answers {
		switch answer.Error {
		case "":
			takers = append(takers, fmt.Sprint(answer.PID))
		case noHandler, tooOld:
		default:
			refused = append(refused, answer)
		}
	}
	sent := "sent to process " + strings.Join(takers, ", ")
	switch err := refusals(refused); {
	case err != nil && len(takers) > 0:
		return "", fmt.Errorf("%s; %w", sent, err)
	case err != nil:
		return "", err
	case len(takers) == 0:
		return "", errors.New("no process has a console handler; a program sets one with otelgpu_set_console")
	}
	return sent, nil
}

func refusals(answers []Answer) (err error) {
	for _, answer := range answers {
		if answer.Error != "" {
			err = errors.Join(err, fmt.Errorf("process %d: %s", answer.PID, answer.Error))
		}
	}
	return err
}
