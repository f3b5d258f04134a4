package injection

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/agent/payload"
	"github.com/otelgpu/opentelemetry-gpu/internal/config"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/outfile"
)

const (
	// auditVariable lists the libraries that the dynamic loader runs before it loads a program.
	auditVariable = "LD_AUDIT"
	// maxAuditorPath is the longest entry of LD_AUDIT that glibc does not skip.
	maxAuditorPath = 254
)

// These make a variable's name into a request to the merger, which is inject/helpers/merge_lists.c.
const (
	prependPrefix = "OTELGPU_PREPEND_"
	appendPrefix  = "OTELGPU_APPEND_"
	defaultPrefix = "OTELGPU_DEFAULT_"
)

// ForAgent unpacks the library, and returns the variables that make a process report to the agent.
// Each is NAME=value or, if the settings ask for a shell script, a command that exports it.
func ForAgent(settings config.Settings) ([]string, error) {
	socket, err := filepath.Abs(settings.Socket)
	if err != nil {
		return nil, err
	}
	if err := Prepare(&settings); err != nil {
		return nil, err
	}
	if err := outfile.Check(LogTarget(settings.LogFile, nil)); err != nil {
		return nil, err
	}
	folder, err := payload.Unpack(settings.Dir)
	if err != nil {
		return nil, err
	}
	merger := folder.ListMerger()
	if len(merger) > maxAuditorPath {
		return nil, fmt.Errorf("the path %s is too long for LD_AUDIT; name a shorter one with --dir", merger)
	}
	variables, needsMerger := asAdditions(Variables(settings, folder, socket, ""), folder)
	if settings.Mode == config.ModeLight {
		// The driver is known only where the lines are used, so the merger chooses among these folders there.
		if _, err := runFrontPlacer(folder, "prepare"); err != nil {
			return nil, err
		}
		needsMerger = true
	}
	if settings.Save {
		merger, err = folder.SaveRequests(asDefaults(variables))
		if err != nil {
			return nil, err
		}
		variables = nil
		needsMerger = true
	}
	if settings.Shell {
		return shellScript(variables, needsMerger, merger), nil
	}
	if needsMerger {
		variables = append(variables, auditVariable+"="+auditors(merger))
	}
	return variables, nil
}

// asDefaults turns the variables that are no requests yet into requests to set them unless the program has them.
func asDefaults(variables []string) []string {
	for i, variable := range variables {
		if !strings.HasPrefix(variable, prependPrefix) && !strings.HasPrefix(variable, appendPrefix) {
			variables[i] = defaultPrefix + variable
		}
	}
	return variables
}

// asAdditions turns the variables that are lists into requests to add to them, since the printed lines are used
// where the program's own lists are not known.
func asAdditions(variables []string, folder payload.Folder) (additions []string, needsMerger bool) {
	for i, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		switch name {
		case pythonPathVariable:
			variables[i] = prependPrefix + name + "=" + folder.Python()
			needsMerger = true
		case rocmToolsVariable: // ROCm 7.0 drops an entry that no colon follows.
			variables[i] = appendPrefix + name + "=" + folder.Library() + ":"
			needsMerger = true
		}
	}
	return variables, needsMerger
}

// auditors puts the merger in front of this process's auditors. A plain line cannot refer to the auditors that are
// set where it is used.
func auditors(merger string) string {
	others := slices.DeleteFunc(filepath.SplitList(os.Getenv(auditVariable)), func(entry string) bool {
		return filepath.Base(entry) == filepath.Base(merger)
	})
	return joinList(append([]string{merger}, others...))
}

// shellScript returns the commands that export the variables. They put the merger in front of the auditors of the
// shell that runs them.
func shellScript(variables []string, needsMerger bool, merger string) []string {
	var commands []string
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		commands = append(commands, "export "+name+"="+quoteForShell(value))
	}
	if needsMerger {
		const ownAuditors = `"${LD_AUDIT:+:$LD_AUDIT}"`
		commands = append(commands, "export "+auditVariable+"="+quoteForShell(merger)+ownAuditors)
	}
	return commands
}

func quoteForShell(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
