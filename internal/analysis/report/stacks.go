package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/calltree"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

const (
	// listedRanks is the number of layers, and of lines, that an explanation has.
	listedRanks = 100

	// printedRanks is the number of each that its text shows.
	printedRanks = 8

	// widestRankColumn is the width up to which the kernels beside layers and lines are aligned, and at which
	// their names are cut.
	widestRankColumn = 48
)

// AddLayersAndLines gives an explanation the layers and the lines that have the most device time in a tree.
func AddLayersAndLines(e *explain.Explanation, tree *calltree.Tree) {
	layers := tree.Ranking(calltree.KindLayer)
	for _, rank := range layers[:min(len(layers), listedRanks)] {
		e.Layers = append(e.Layers, explain.Layer{Layer: rank.Name, Work: workOf(rank)})
	}
	lines := tree.Ranking(calltree.KindCode, calltree.KindLibrary)
	for _, rank := range lines[:min(len(lines), listedRanks)] {
		line := explain.Line{Function: rank.Name, File: rank.File, Line: rank.Line, Work: workOf(rank)}
		e.Lines = append(e.Lines, line)
	}
}

func workOf(rank calltree.Rank) explain.Work {
	return explain.Work{Time: rank.Device, Count: rank.Count, Kernel: rank.Kernel}
}

// A rankRow is a layer or a line, as it is printed.
type rankRow struct {
	name string
	explain.Work
}

// printLayersAndLines prints the first few of each as shares of all device time.
func printLayersAndLines(out io.Writer, e *explain.Explanation, total int64) {
	var layers, lines []rankRow
	for _, l := range e.Layers {
		layers = append(layers, rankRow{l.Layer, l.Work})
	}
	for _, l := range e.Lines {
		place := calltree.Frame{File: l.File, Line: l.Line}.Place()
		lines = append(lines, rankRow{strings.TrimSpace(place + " in " + l.Function), l.Work})
	}
	printRanks(out, "LAYER", layers, total)
	printRanks(out, "LINE", lines, total)
}

func printRanks(out io.Writer, heading string, rows []rankRow, total int64) {
	if len(rows) == 0 {
		return
	}
	rows = rows[:min(len(rows), printedRanks)]
	width := len(heading)
	for _, row := range rows {
		if len(row.name) <= widestRankColumn {
			width = max(width, len(row.name))
		}
	}
	columns := func(name, kernel string) string {
		return clip.Terminal(fmt.Sprintf("%-*s  %s", width, name, clip.Text(kernel, widestRankColumn)))
	}

	fmt.Fprintf(out, accountFormat, "GPU TIME", "SHARE", columns(heading, "ITS TOP KERNEL"))
	for _, row := range rows {
		fmt.Fprintf(out, accountFormat, duration(row.Time), share(row.Time, total), columns(row.name, row.Kernel))
	}
	fmt.Fprintln(out)
}
