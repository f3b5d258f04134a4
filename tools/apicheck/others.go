package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func output(words ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stderr = &complaint
	text, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", words[0], err, &complaint)
	}
	return string(text), err
}

var (
	helpCommands = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
	helpFlag     = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S+)?  `)
)

// commandAPI lists the commands, flags and values that help and completion show.
func commandAPI(program string, path ...string) ([]string, error) {
	help, err := output(slices.Concat([]string{program}, path, []string{"--help"})...)
	if err != nil {
		return nil, err
	}
	name := strings.Join(append([]string{"command otelgpu"}, path...), " ")
	lines := []string{name}
	complete := func(words ...string) {
		text, cause := output(slices.Concat([]string{program, "__completeNoDesc"}, path, words, []string{""})...)
		if cause != nil {
			err = cause
		}
		for _, value := range strings.Fields(text) {
			if !strings.HasPrefix(value, ":") { // the directive to the shell
				lines = append(lines, strings.Join(slices.Concat([]string{name}, words, []string{value}), " "))
			}
		}
	}
	complete()
	for _, flag := range helpFlag.FindAllStringSubmatch(help, -1) {
		if flag[1] != "" {
			lines = append(lines, name+" "+flag[1])
		}
		if flag[3] == "" {
			lines = append(lines, name+" "+flag[2])
		} else {
			lines = append(lines, name+" "+flag[2]+"=")
			complete(flag[2])
		}
	}
	if section := helpCommands.FindStringSubmatch(help); section != nil {
		for line := range strings.Lines(section[1]) {
			if child := strings.Fields(line)[0]; child != "help" && err == nil {
				var more []string
				more, err = commandAPI(program, append(slices.Clip(path), child)...)
				lines = append(lines, more...)
			}
		}
	}
	return lines, err
}

var (
	cComment  = regexp.MustCompile(`(?s)/\*.*?\*/`)
	cType     = regexp.MustCompile(`(struct|enum) (otelgpu_\w+) \{([^}]*)\}`)
	cFunction = regexp.MustCompile(`static inline ([^(]*otelgpu_\w*[^_])\(([^{]*)\) \{`)
	cCallback = regexp.MustCompile(`typedef ([^(;]*\(\*otelgpu_\w+\))\(([^;]*)\);`)
	cMacro    = regexp.MustCompile(`#define (OTELGPU_\w*[^_\W])(\(.*?\)| \w+)`)
	cName     = regexp.MustCompile(`([ *])\w+(,|$)`)
)

// cAPI lists the header's functions, callbacks and macros, and the members of its types with their places.
func cAPI(header string) (lines []string) {
	add := func(format string, args ...any) {
		lines = append(lines, strings.Join(strings.Fields("c "+fmt.Sprintf(format, args...)), " "))
	}
	header = cComment.ReplaceAllString(header, "")
	for _, t := range cType.FindAllStringSubmatch(header, -1) {
		members := strings.Split(strings.TrimRight(t[3], ",; \t\n"), map[string]string{"struct": ";", "enum": ","}[t[1]])
		for i, member := range members {
			add("%s %s %02d %s", t[1], t[2], i, member)
		}
		// Programs pass arrays of the other structs, so only the table may grow.
		if t[1] == "struct" && t[2] != "otelgpu_functions" {
			add("struct %s ends after %d", t[2], len(members))
		}
	}
	for kind, pattern := range map[string]*regexp.Regexp{"function": cFunction, "typedef": cCallback} {
		for _, f := range pattern.FindAllStringSubmatch(header, -1) {
			add("%s %s(%s)", kind, f[1], strings.ReplaceAll(strings.TrimSpace(cName.ReplaceAllString(f[2], "$1$2")), " ,", ","))
		}
	}
	for _, m := range cMacro.FindAllStringSubmatch(header, -1) {
		add("macro %s%s", m[1], m[2])
	}
	return lines
}

const pythonLister = `
import inspect, sys
sys.path.insert(0, sys.argv[1])
import otelgpu
for name in otelgpu.__all__:
    print(f"python otelgpu.{name}")
    if callable(value := getattr(otelgpu, name)):
        parameters = inspect.signature(value).parameters.values()
        print(f"python otelgpu.{name} needs", [p.name for p in parameters if p.default is p.empty])
        for place, p in enumerate(parameters):
            print(f"python otelgpu.{name} takes", p.replace(annotation=p.empty), "by name" if p.kind is p.KEYWORD_ONLY else f"at {place}")
`

func pythonAPI(python, folder string) ([]string, error) {
	text, err := output(python, "-B", "-c", pythonLister, folder)
	return strings.Split(strings.TrimSpace(text), "\n"), err
}

// metricAPI lists the metrics. Attributes' and spans' names are constants, whose values the Go API has.
func metricAPI() (lines []string) {
	for _, m := range semconv.Metrics() {
		lines = append(lines, fmt.Sprintf("metric %s is a %s in %s", m.Name, m.Instrument, m.Unit))
		for _, key := range m.Attributes {
			lines = append(lines, fmt.Sprintf("metric %s has %s", m.Name, key))
		}
	}
	return lines
}
