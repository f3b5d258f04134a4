package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

const (
	// lineWidth is the number of characters at which sentences are wrapped.
	lineWidth = 100

	// shownTraces is the number of traces that are named under a finding.
	shownTraces = 2
)

// printFindings prints nothing if there are none. It does not name ownTrace, which the reader has asked about.
func printFindings(out io.Writer, findings []explain.Finding, ownTrace string) {
	if len(findings) == 0 {
		return
	}
	const indent = "   "
	fmt.Fprintln(out, "FINDINGS, WORST FIRST")
	for i, f := range findings {
		printWrapped(out, fmt.Sprintf("%d. ", i+1), indent, f.Kind+describePlace(f))
		printWrapped(out, indent, indent, f.Message)
		if f.Advice != "" {
			printWrapped(out, indent+"Try: ", indent+"     ", f.Advice)
		}
		traces := slices.DeleteFunc(slices.Clone(f.TraceIDs), func(id string) bool { return id == ownTrace })
		if len(traces) > 0 {
			fmt.Fprintf(out, "%sTraces: %s\n", indent, strings.Join(traces[:min(len(traces), shownTraces)], ", "))
		}
	}
	fmt.Fprintln(out)
}

// describePlace says where a finding was made, in words that follow its name.
func describePlace(f explain.Finding) string {
	var place string
	switch {
	case len(f.Operations) > 1:
		place = ", most of all in " + f.Operation
	case f.Operation == explain.Unscoped:
		place = " " + f.Operation
	case f.Operation != "":
		place = " in " + f.Operation
	}
	if f.Rank != nil {
		place += fmt.Sprintf(", on rank %d", *f.Rank)
	}
	return place
}

// printWrapped prints text that may hold a program's own names, and breaks its lines between words.
func printWrapped(out io.Writer, firstIndent, indent, text string) {
	line := firstIndent
	for i, word := range strings.Split(clip.Terminal(text), " ") {
		switch {
		case i == 0:
			line += word
		case utf8.RuneCountInString(line)+1+utf8.RuneCountInString(word) > lineWidth:
			fmt.Fprintln(out, line)
			line = indent + word
		default:
			line += " " + word
		}
	}
	fmt.Fprintln(out, line)
}
