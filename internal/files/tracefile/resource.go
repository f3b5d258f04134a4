package tracefile

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/launcher"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// This file takes from a process's command line and environment the little that may be exported of them.

// homeFolder matches what is left of a path that has a space in its user's name.
var homeFolder = regexp.MustCompile(`(?i)[/\\](home|users)[/\\][^/\\]*$`)

// ProgramAttributes returns the attributes that name the program of a command line, without its folder.
func ProgramAttributes(command string) []activity.Attribute {
	path, _, _ := strings.Cut(strings.TrimSpace(command), " ")
	name := strings.Clone(path[strings.LastIndexAny(path, `/\`)+1:])
	if name == "" || homeFolder.MatchString(path) {
		return nil
	}
	return []activity.Attribute{
		{Key: "service.name", Value: "unknown_service:" + name},
		{Key: "process.executable.name", Value: name},
	}
}

// RankAttributes returns the numbers by which a launcher has told a process its place in a job, as in live capture.
func RankAttributes(variable func(name string) string) (list []activity.Attribute) {
	add := func(key, name string) {
		n, err := strconv.ParseUint(strings.TrimSpace(variable(name)), 10, 32)
		if err == nil && name != "" {
			list = append(list, activity.Attribute{Key: key, Value: int64(n)})
		}
	}
	for _, names := range launcher.All {
		add(string(semconv.ProcessRank), names.Rank)
		if len(list) > 0 {
			add(string(semconv.ProcessLocalRank), names.LocalRank)
			add(string(semconv.ProcessWorldSize), names.WorldSize)
			break
		}
	}
	return list
}
