// Command importbench writes a made-up Kineto trace, and measures otelgpu replay and explain
// on it beside Python's json.load. With -databases it measures the importers of SQLite instead.
package main

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpjson"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func main() {
	log.SetFlags(0)
	megabytes := flag.Int64("mb", 1000, "the size of the trace; Python needs several times as much memory")
	otelgpu := flag.String("otelgpu", "bin/otelgpu", "the command to measure")
	python := flag.String("python", "python3", "the Python to measure")
	keep := flag.String("trace", "", "only write the trace, to `FILE`")
	kernels := flag.Int64("databases", 0, "only measure databases of Nsight Systems and rocpd, with `N` kernels")
	flag.Parse()
	var err error
	switch {
	case *keep != "":
		_, err = create(*keep, *megabytes*1e6)
	case *kernels > 0:
		err = compareDatabases(*kernels, *otelgpu, *python)
	default:
		err = compare(*megabytes*1e6, *otelgpu, *python)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// create writes a trace of at least size bytes to a file.
func create(path string, size int64) (totals, error) {
	file, err := os.Create(path)
	if err != nil {
		return totals{}, err
	}
	answer, err := writeTrace(file, size)
	return answer, errors.Join(err, file.Sync(), file.Close())
}

// compare measures Python and otelgpu on a new trace, and checks what otelgpu made of it.
func compare(size int64, otelgpu, python string) error {
	folder, err := os.MkdirTemp("", "importbench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	trace := filepath.Join(folder, "trace.json")
	want, err := create(trace, size)
	if err != nil {
		return err
	}
	info, err := os.Stat(trace)
	if err != nil {
		return err
	}
	fmt.Printf("A made-up trace of %d MB: %d kernels, %d ns.\n\n", info.Size()/1e6, want.records, want.nanoseconds)
	fmt.Printf("%-28s %8s %8s %10s\n", "", "WALL", "CPU", "PEAK RSS")

	// Python leaves without freeing what it has read, which is no part of reading.
	const load = "import json, os, sys; trace = json.load(open(sys.argv[1])); os._exit(0)"
	if err := measure("json.load", python, "-c", load, trace); err != nil {
		return err
	}
	// Linux starts a child's peak at its parent's, so the outputs are read last.
	details := []string{"top", "all"}
	for _, detail := range details {
		out := filepath.Join(folder, detail)
		err := measure("otelgpu replay --detail "+detail, otelgpu, "replay", trace, "--detail", detail, "--output", out)
		if err != nil {
			return err
		}
	}
	if err := measure("otelgpu replay --report", otelgpu, "replay", trace, "--report"); err != nil {
		return err
	}
	if err := measure("otelgpu explain", otelgpu, "explain", trace); err != nil {
		return err
	}
	fmt.Println()
	for _, detail := range details {
		spans, err := check(filepath.Join(folder, detail), want)
		if err != nil {
			return fmt.Errorf("--detail %s: %w", detail, err)
		}
		fmt.Printf("--detail %s: %d spans, whose summaries and children each add up to the trace's totals.\n", detail,
			spans)
	}
	return nil
}

// measure runs a command, and prints its times and peak memory.
func measure(name string, command ...string) error {
	cmd := exec.Command(command[0], command[1:]...)
	start := time.Now()
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	state := cmd.ProcessState
	cpu := state.UserTime() + state.SystemTime()
	fmt.Printf("%-28s %6.1f s %6.1f s %10s\n", name, time.Since(start).Seconds(), cpu.Seconds(), peak(state))
	return nil
}

// check returns the number of spans in an output, if their totals are right.
func check(path string, want totals) (spans int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var summaries, children totals
	in := bufio.NewReader(file)
	for {
		line, err := in.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return 0, err
		}
		if !bytes.HasPrefix(line, []byte(`{"resourceSpans"`)) {
			continue
		}
		message, err := otlpjson.Unmarshal(line)
		if err != nil {
			return 0, err
		}
		for _, span := range message.(*tracepb.TracesData).ResourceSpans[0].ScopeSpans[0].Spans {
			spans++
			if span.Name == semconv.SummaryName {
				summaries.add(span)
			} else {
				children.add(span)
			}
		}
	}
	if summaries != want || children != want {
		return 0, fmt.Errorf("the summaries have %+v and their children %+v, of %+v", summaries, children, want)
	}
	return spans, nil
}

func (t *totals) add(span *tracepb.Span) {
	for _, a := range span.Attributes {
		switch a.Key {
		case string(semconv.ActivityCount):
			t.records += a.Value.GetIntValue()
		case string(semconv.ActivityDuration):
			t.nanoseconds += a.Value.GetIntValue()
		}
	}
}
